#!/usr/bin/env bash
# Train a small fairseq translator, and write its n-best lists for a collection's queries.
#
# Then tune with: clir.sh COLLECTION RUN2 --candidates RUN/candidates
set -euo pipefail
source "$(dirname "$0")/_common.sh"
begin clir_translator "$@"

text=$run/candidates/subwords

# binarise NAME EARLIER_STAGE FAIRSEQ_PREPROCESS_OPTION...
binarise() {
  stage "$1" --afresh --after "$2" --makes "$1" -- \
    fairseq-preprocess -s source -t target --destdir "$run/$1" "${@:3}"
}

stage queries --reads "$collection" --makes queries -- \
  mlcl clir queries "$collection" --out "$run/queries" "${table_options[@]}"
stage subwords --after queries "${parallel_reads[@]}" --makes candidates -- \
  mlcl clir subwords "$run/queries" "${parallel[@]}" --out "$run/candidates" \
  --query-lang "$query_lang" --doc-lang "$doc_lang" --merges "$merges" "${encoding[@]}"
binarise data subwords --joined-dictionary --trainpref "$text/train" --validpref "$text/valid"
stage model --after data --makes model -- \
  "${fairseq_train[@]}" "$run/data" --arch transformer --share-all-embeddings \
  --encoder-layers 3 --encoder-embed-dim 256 --encoder-ffn-embed-dim 512 --encoder-normalize-before \
  --decoder-layers 2 --decoder-embed-dim 256 --decoder-ffn-embed-dim 512 --decoder-normalize-before \
  --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --dropout 0.2 \
  --optimizer adam --adam-betas '(0.9, 0.98)' --lr 0.002 --lr-scheduler inverse_sqrt \
  --warmup-updates 400 --max-tokens 3000 --skip-invalid-size-inputs-valid-test \
  --max-epoch "$epochs" --seed "$seed" --keep-last-epochs 1 --save-dir "$run/model" \
  "${train_options[@]}"
cp "$run"/data/dict.{source,target}.txt "$run/model/" # so that it stays usable if it is replaced

for split in train dev test; do
  [[ -e $text/$split-queries.source ]] || continue
  binarise "$split-queries" data --only-source --srcdict "$run/data/dict.source.txt" \
    --testpref "$text/$split-queries"
  cp "$run/data/dict.target.txt" "$run/$split-queries/"
  stage "$split-candidates" --after model --after "$split-queries" \
    --stdout "candidates/$split.candidates" -- \
    fairseq-generate "$run/$split-queries" --user-dir mlcl_plugins -s source -t target \
    --path "$run/model/checkpoint_best.pt" --beam "$nbest" --nbest "$nbest" --post-process \
    --max-len-a 2 --max-len-b 10 --batch-size 32 --skip-invalid-size-inputs-valid-test \
    --num-workers 0 --distributed-world-size 1
done
