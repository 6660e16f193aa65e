#!/usr/bin/env bash
# Tune query translation for a collection, and report whether search got better.
#
# Usage: clir.sh COLLECTION RUN --parallel SOURCE TARGET [OPTION]... [-- FAIRSEQ_TRAIN_OPTION...]
#        clir.sh COLLECTION RUN --candidates DIR [OPTION]...
#
#   --parallel SOURCE TARGET  train the embedded translator on these files; repeatable
#   --candidates DIR          or use your translator's output; see `mlcl clir queries`
#   --query-lang CODE         such as de
#   --doc-lang CODE           (en)
#   --loss NAME               try only svm, ramp or listwise; repeatable
#   --epochs N                (8)
#   --workers N               (1)
#   --seed N                  (1)
#
# It also takes the options of `mlcl clir prepare`. Run it again to go on where it stopped.
# RUN gets baseline.trec, tuned.trec, model.pt, metrics.json and report.html.
set -euo pipefail
# shellcheck source=_common.sh
source "$(dirname "$0")/_common.sh"

paths=() parallel=() parallel_reads=() losses=() languages=() encoding=() options=() option_reads=()
family=clir candidates='' epochs=8 workers=1 seed=1 grow=true

# A moses.ini may name further files of weights.
reads_weights() {
  local named
  option_reads+=(--reads "$1")
  while IFS= read -r named; do
    [[ $named == /* ]] || named=$(dirname "$1")/$named
    [[ ! -f $named ]] || option_reads+=(--reads "$named")
  done < <(gzip -cdf -- "$1" 2>/dev/null | tr -d '\r\0' | sed -n '/^\[weight-file\]/,/^\[/p')
}

while (($#)); do
  case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    --parallel)
      (($# >= 3)) || fail "--parallel needs two files. See --help."
      parallel+=("${@:1:3}") parallel_reads+=(--reads "$2" --reads "$3") && shift 2
      ;;
    --candidates | --epochs | --workers | --seed) need_value "$@" && declare "${1#--}=$2" && shift ;;
    --loss) need_value "$@" && losses+=("$2") && shift ;;
    --query-lang | --doc-lang) need_value "$@" && languages+=("$1" "$2") && shift ;;
    --pretokenized) languages+=("$1") ;;
    --encoding) need_value "$@" && encoding=("$1" "$2") && shift ;;
    --stopwords) need_value "$@" && options+=("$1" "$2") option_reads+=(--reads "$2") && shift ;;
    --weights) need_value "$@" && options+=("$1" "$2") && reads_weights "$2" && shift ;;
    --format | --plf-scores) need_value "$@" && options+=("$1" "$2") && shift ;;
    --no-pairs | --no-stopwords | --drop-self-matches) options+=("$1") ;;
    --no-grow) options+=("$1") grow=false ;;
    -*) fail "$1 is no option of this recipe. See --help." ;;
    *) paths+=("$1") ;;
  esac
  shift
done
((${#paths[@]} == 2)) || fail "give COLLECTION and RUN. See --help."
(((${#parallel[@]} > 0) != (${#candidates} > 0))) || fail "give either --parallel or --candidates."
[[ $epochs =~ ^[1-9][0-9]*$ && $seed =~ ^[0-9]+$ ]] || fail "give counts to --epochs and --seed."
collection=${paths[0]} run=${paths[1]}
data=$run/data
choose_trainer

settings=()
((${#losses[@]})) || losses=(svm ramp listwise)
for loss in "${losses[@]}"; do
  case $loss in
    svm | ramp) settings+=("$loss-frozen" "$loss") ;;
    listwise) settings+=(listwise) && if $grow; then settings+=(listwise-grown); fi ;;
    *) fail "--loss is '$loss'. Give svm, ramp or listwise." ;;
  esac
done

if [[ $candidates ]]; then
  option_reads+=(--reads "$candidates")
else
  candidates=$run/candidates option_reads+=(--after lattices)
  stage queries --reads "$collection" --makes queries -- \
    mlcl clir queries "$collection" --out "$run/queries" "${encoding[@]}"
  stage lattices --after queries "${parallel_reads[@]}" --makes candidates -- \
    mlcl clir lattices "$run/queries" "${parallel[@]}" --out "$candidates" \
    "${languages[@]}" "${encoding[@]}"
fi
stage prepare --reads "$collection" "${option_reads[@]}" --makes data -- \
  mlcl clir prepare "$collection" --candidates "$candidates" --out "$data" \
  "${languages[@]}" "${options[@]}" "${encoding[@]}"

splits=(--trainpref "$data/train" --validpref "$data/valid") last_split=valid
if [[ -e $data/test.source ]]; then splits+=(--testpref "$data/test") last_split=test; fi
stage binarise --afresh --after prepare --makes data/dict.source.txt -- \
  fairseq-preprocess --only-source -s source "${splits[@]}" --destdir "$data"

checkpoints=() after=()
for setting in "${settings[@]}"; do
  case $setting in
    listwise*) method=(--criterion listwise_retrieval --lr 0.1 --adam-eps 0.003) ;;
    *) method=(--criterion structured_svm --loss "${setting%-frozen}" --lr 0.3) ;;
  esac
  case $setting in
    *-frozen) method+=(--freeze-dense) ;;
    *-grown) method+=(--grown-lexicon) ;;
  esac
  stage "$setting" --after binarise --makes "$setting" -- \
    "${fairseq_train[@]}" "$data" --task clir_tuning --arch clir_linear "${method[@]}" \
    --optimizer adam --batch-size $(((31 + workers) / workers)) --required-batch-size-multiple 1 \
    --max-epoch "$epochs" --seed "$seed" --log-interval 1000 \
    --best-checkpoint-metric map --maximize-best-checkpoint-metric \
    --keep-last-epochs 1 --save-dir "$run/$setting" "$@"
  checkpoints+=("$run/$setting/checkpoint_best.pt") after+=(--after "$setting")
done

stage report "${after[@]}" --makes baseline.trec --makes tuned.trec --makes tuned.dev.trec \
  --makes model.pt --makes metrics.json --makes report.html -- \
  mlcl clir report "$data" "${checkpoints[@]}" --out "$run"
stage translations --after report --stdout translations.txt -- \
  fairseq-generate "$data" --user-dir mlcl_plugins --task clir_tuning --path "$run/model.pt" \
  --gen-subset "$last_split" --batch-size 32 --num-workers 0 --distributed-world-size 1
