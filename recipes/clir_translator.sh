#!/usr/bin/env bash
# Train a small fairseq translator, and write its n-best lists for a collection's queries.
#
# Usage: clir_translator.sh COLLECTION RUN --parallel SOURCE TARGET --query-lang CODE [OPTION]...
#            [-- FAIRSEQ_TRAIN_OPTION...]
#
#   --doc-lang CODE  (en)
#   --merges N       subword merges (8000)
#   --nbest N        (5)
#   --epochs N       (20)
#   --workers N      (1)
#   --seed N         (1)
#
# Then tune with: clir.sh COLLECTION RUN2 --candidates RUN/candidates
set -euo pipefail
# shellcheck source=_common.sh
source "$(dirname "$0")/_common.sh"

paths=() parallel=() encoding=()
family=clir_translator query_lang='' doc_lang=en merges=8000 nbest=5 epochs=20 workers=1 seed=1
while (($#)); do
  case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    --parallel)
      ((${#parallel[@]} == 0)) || fail "--parallel is given twice. Join each side's files with cat."
      parallel=("${@:2:2}") && shift "${#parallel[@]}"
      ;;
    --query-lang | --doc-lang | --merges | --nbest | --epochs | --workers | --seed)
      need_value "$@" && name=${1#--} && declare "${name/-/_}=$2" && shift
      ;;
    --encoding) need_value "$@" && encoding=("$1" "$2") && shift ;;
    -*) fail "$1 is no option of this recipe. See --help." ;;
    *) paths+=("$1") ;;
  esac
  shift
done
((${#paths[@]} == 2 && ${#parallel[@]} == 2 && ${#query_lang})) ||
  fail "give COLLECTION, RUN, --parallel and --query-lang. See --help."
collection=${paths[0]} run=${paths[1]}
text=$run/candidates/subwords
choose_trainer

# binarise NAME EARLIER_STAGE FAIRSEQ_PREPROCESS_OPTION...
binarise() {
  stage "$1" --afresh --after "$2" --makes "$1" -- \
    fairseq-preprocess -s source -t target --destdir "$run/$1" "${@:3}"
}

stage queries --reads "$collection" --makes queries -- \
  mlcl clir queries "$collection" --out "$run/queries" "${encoding[@]}"
stage subwords --after queries --reads "${parallel[0]}" --reads "${parallel[1]}" --makes candidates -- \
  mlcl clir subwords "$run/queries" --parallel "${parallel[@]}" --out "$run/candidates" \
  --query-lang "$query_lang" --doc-lang "$doc_lang" --merges "$merges" "${encoding[@]}"
binarise data subwords --joined-dictionary --trainpref "$text/train" --validpref "$text/valid"
stage model --after data --makes model -- \
  "${fairseq_train[@]}" "$run/data" --arch transformer --share-all-embeddings \
  --encoder-layers 3 --encoder-embed-dim 256 --encoder-ffn-embed-dim 512 --encoder-normalize-before \
  --decoder-layers 2 --decoder-embed-dim 256 --decoder-ffn-embed-dim 512 --decoder-normalize-before \
  --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --dropout 0.2 \
  --optimizer adam --adam-betas '(0.9, 0.98)' --lr 0.002 --lr-scheduler inverse_sqrt \
  --warmup-updates 400 --max-tokens 3000 --skip-invalid-size-inputs-valid-test \
  --max-epoch "$epochs" --seed "$seed" --keep-last-epochs 1 --save-dir "$run/model" "$@"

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
