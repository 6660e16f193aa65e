#!/usr/bin/env bash
# "Learning to Translate Queries for CLIR" (Sokolov, Hieber and Riezler), as a plain list of commands
# to copy and edit. docs/method/retrieval.md describes the method. The poster tunes Moses and cdec;
# for your own decoder, put its output in place of the `lattices` step (docs/guides/translators.md).
#
#   paper_clir.sh COLLECTION SOURCE TARGET QUERY_LANG OUT [further options for every fairseq-train]
#
# COLLECTION has English documents, queries and judgements. SOURCE and TARGET are parallel text.
set -euo pipefail
collection=${1:?give a collection} source=${2:?give parallel text} target=${3:?and its translation}
language=${4:?give the language of the queries} out=${5:?give a folder for the results}
data=$out/data

# The poster's loss has no word penalty, and it takes plain gradient steps.
tuning=(--user-dir mlcl_plugins --task clir_tuning --arch clir_linear --criterion structured_svm
  --word-penalty 0 --penalty-scale 1 --optimizer sgd --lr 0.3 --batch-size 32 --max-epoch 8
  --required-batch-size-multiple 1 --best-checkpoint-metric map --maximize-best-checkpoint-metric
  --no-epoch-checkpoints --seed 1)

# The baseline: a translator that is tuned for BLEU, and its lattices of the queries.
mlcl clir queries "$collection" --out "$out/queries"
mlcl clir lattices "$out/queries" --parallel "$source" "$target" --no-mix --query-lang "$language" \
  --out "$out/lattices"

# The BM25 index, the word-pair features, and the weights of the relevance levels.
mlcl clir prepare "$collection" --candidates "$out/lattices" --query-lang "$language" --no-grow \
  --out "$data"
fairseq-preprocess --only-source -s source --destdir "$data" \
  --trainpref "$data/train" --validpref "$data/valid" --testpref "$data/test"

# Both losses, with the dense weights frozen and learned. Each keeps its best epoch on dev.
fairseq-train "$data" "${tuning[@]}" --loss svm --freeze-dense --save-dir "$out/svm-frozen" "${@:6}"
fairseq-train "$data" "${tuning[@]}" --loss svm --save-dir "$out/svm" "${@:6}"
fairseq-train "$data" "${tuning[@]}" --loss ramp --freeze-dense --save-dir "$out/ramp-frozen" "${@:6}"
fairseq-train "$data" "${tuning[@]}" --loss ramp --save-dir "$out/ramp" "${@:6}"

# Choose on dev among the four, each rescored and redecoded, and measure on test.
mlcl clir report "$data" "$out"/{svm-frozen,svm,ramp-frozen,ramp}/checkpoint_best.pt --out "$out/report"
fairseq-generate "$data" --user-dir mlcl_plugins --task clir_tuning --path "$out/report/model.pt" \
  --batch-size 32 >"$out/translations.txt"
