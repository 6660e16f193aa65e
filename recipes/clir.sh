#!/usr/bin/env bash
# Tune query translation for a collection, and report whether search got better.
#
# Give any mix of --parallel, --dictionary, --encoder and --candidates (see `mlcl clir queries`);
# with none, the default encoder translates. COLLECTION may be just the documents: then --clicks
# and a teacher's labels of a --log stand in for judgements. RUN gets baseline.trec, tuned.trec,
# model.pt, metrics.json, report.html and a bundle to search with. A rerun goes on where it stopped.
set -euo pipefail
source "$(dirname "$0")/_common.sh"
begin clir "$@"

if [[ $glossary ]]; then # only the report uses it, which is too late to hear of a fault
  stage glossary "${glossary_reads[@]}" -- \
    mlcl clir glossary "$glossary" "${languages[@]}" "${table_options[@]}"
fi
if [[ $gathers ]]; then
  stage queries "${gather_reads[@]}" --makes queries -- \
    mlcl clir gather "$collection" "${gather_options[@]}" --out "$run/queries" "${table_options[@]}"
elif [[ ! $candidates ]]; then
  stage queries --reads "$collection" --makes queries -- \
    mlcl clir queries "$collection" --out "$run/queries" "${table_options[@]}"
fi
if [[ ! $candidates ]]; then
  candidates=$run/candidates prepare_reads+=(--after lattices)
  stage lattices --after queries "${parallel_reads[@]}" "${source_reads[@]}" --makes candidates -- \
    mlcl clir lattices "$run/queries" "${parallel[@]}" "${sources[@]}" --out "$candidates" \
    "${languages[@]}" "${encoding[@]}"
fi
if [[ $gathers ]]; then # RUN/vectors is no result, so it outlasts a change of the input
  stage judge --after queries "${prepare_reads[@]}" --makes labels -- \
    mlcl clir judge "$run/queries" --documents "$collection" --candidates "$candidates" \
    --out "$run/labels" "${judge_options[@]}" "${languages[@]}" "${table_options[@]}"
  prepare_reads+=(--after judge) prepare_options+=(--labels "$run/labels")
fi
stage prepare "${prepare_reads[@]}" --makes data -- \
  mlcl clir prepare "$collection" --candidates "$candidates" --out "$data" \
  "${languages[@]}" "${prepare_options[@]}" "${table_options[@]}"

splits=(--trainpref "$data/train" --validpref "$data/valid") last_split=valid
if [[ -e $data/test.source ]]; then splits+=(--testpref "$data/test") last_split=test; fi
stage binarise --afresh --after prepare --makes data/dict.source.txt --makes 'data/*.source-None.*' -- \
  fairseq-preprocess --only-source -s source "${splits[@]}" --destdir "$data"

checkpoints=() after=()
for setting in "${settings[@]}"; do
  if [[ $setting == *-grown && ! -e $data/grown.json ]]; then continue; fi # as with made queries
  case $setting in
    listwise*) method=(--criterion listwise_retrieval --lr 0.1 --adam-eps 0.003 "${listwise_options[@]}") ;;
    *) method=(--criterion structured_svm --loss "${setting%-frozen}" --lr 0.3 "${svm_options[@]}") ;;
  esac
  case $setting in
    *-frozen) method+=(--freeze-dense) ;;
    *-grown) method+=(--grown-lexicon) ;;
  esac
  stage "$setting" --after binarise --makes "$setting" -- \
    "${fairseq_train[@]}" "$data" --task clir_tuning --arch clir_linear "${method[@]}" \
    --optimizer adam --batch-size "$batch_size" --required-batch-size-multiple 1 \
    --max-epoch "$epochs" --seed "$seed" --log-interval 1000 \
    --best-checkpoint-metric map --maximize-best-checkpoint-metric \
    --keep-last-epochs 1 --save-dir "$run/$setting" "${train_options[@]}"
  checkpoints+=("$run/$setting/checkpoint_best.pt") after+=(--after "$setting")
done

stage report "${after[@]}" "${glossary_reads[@]}" --makes baseline.trec --makes tuned.trec \
  --makes tuned.dev.trec --makes model.pt --makes metrics.json --makes report.html -- \
  mlcl clir report "$data" "${checkpoints[@]}" --out "$run" "${glossary_options[@]}"
stage translations --after report --stdout translations.txt -- \
  fairseq-generate "$data" --user-dir mlcl_plugins --task clir_tuning --path "$run/model.pt" \
  --gen-subset "$last_split" --batch-size 32 --num-workers 0 --distributed-world-size 1
stage bundle --after report --reads "$collection" --makes bundle -- \
  mlcl clir bundle "$run" --documents "$collection" --out "$run/bundle" "${table_options[@]}"
