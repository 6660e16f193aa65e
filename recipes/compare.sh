#!/usr/bin/env bash
# Compare the method with the paper's baselines and ablations, and with controls, on any corpus.
#
# Usage: compare.sh PAIRS RUN [OPTION...] [-- FAIRSEQ-TRAIN OPTION...]
#
# RUN gets report.html and metrics.json. The systems share their data, number of updates, warm
# starts, calibrator and rollouts. A rerun goes on where it stopped, and can add systems or seeds.
#
#   --systems A,B,...   which to train (all). gt and df+ are n/a without ratings.
#                         ours:       plain default
#                         baselines:  s2s rw cn gt df df+ eq12
#                         ablations:  eq12-no-ki eq12-no-rc ns pt pair sentence token
#                         controls:   constant shuffled rarity
#   --seeds N           fine-tuning seeds for plain, default and the controls (3)
#   --beam N            beam size without MMI (1)
#   --mmi A,B,...       systems to decode with MMI too, or none (plain,default)
#   --mmi-queries N     queries for tuning MMI, and for testing it (500)
#   --judge NAME        a sentence encoder that scores relevance, such as intfloat/e5-small-v2
#   --split valid|test  where to evaluate; choose settings on valid (test)
#
# It also takes the options of dialog.sh, except --scores and --tune-queries.
set -euo pipefail
source "$(dirname "$0")/_dialog.sh"

all=plain,default,s2s,rw,cn,gt,df,df+,eq12,eq12-no-ki,eq12-no-rc,ns,pt,pair,sentence,token
all+=,constant,shuffled,rarity
own_options='systems seeds beam mmi mmi-queries judge split'
systems=$all seeds=3 beam=1 mmi=plain,default mmi_queries=500 judge='' split=test
parse_options "$@"
IFS=, read -ra chosen <<<"$systems"
IFS=, read -ra with_mmi <<<"${mmi#none}"
for system in "${chosen[@]}" "${with_mmi[@]}"; do
  [[ ,$all, == *,"$system",* ]] || fail "'$system' is not a system. See --help."
done
[[ ,$systems, == *,plain,* ]] || chosen=(plain "${chosen[@]}")
[[ $seeds$beam$mmi_queries =~ ^[0-9]+$ && $((seeds * beam * mmi_queries)) != 0 ]] ||
  fail "--seeds, --beam and --mmi-queries take counts from 1."
[[ $split =~ ^(valid|test)$ ]] || fail "--split is '$split'. Give valid or test."
[[ -z $judge || $judge != "$teacher" ]] || fail "the judge taught the calibrator. Choose another."
method+=("${loss_options[@]}")
[[ ${loss_options[*]} != *"--token-weights paper"* ]] ||
  echo "warning: the controls suit contrast weights only. The paper's form is the system eq12." >&2
no_memory=(--num-keywords 0)
[[ " ${train_options[*]} " != *" --arch "* || ${train_options[*]} == *rc_ki_lstm* ]] || no_memory=()

# once FUNCTION ARGUMENT...: run a shared stage the first time that a system needs it.
once() {
  [[ ${finished-} == *"<$*>"* ]] || "$@"
  finished+="<$*>"
}

rolled_out() {
  once train_calibrator
  once warm_up warm
  once weigh weights warm
}

# reweigh NAME KIND STAGE OPTION...: the weight file RUN/weights-NAME, and the options to use it.
reweigh() {
  stage "weights-$1" --after "$3" --makes "weights-$1" ${word_vectors:+--reads "$word_vectors"} -- \
    mlcl dialog reweigh "$2" "$data" --out "$run/weights-$1" "${@:4}"
  needs=weights-$1 options=(--weights-path "$run/weights-$1")
}

# train_system SYSTEM NAME SEED
train_system() {
  local warm=warm needs='' options=() own=(--keyword-weight 0) index contrast=()
  case $1 in
    rw | gt | df+) reweigh "$2" "$1" binarize ;;
    df) reweigh "$2" df binarize ${word_vectors:+--word-vectors "$word_vectors"} ;;
    cn)
      once train_calibrator
      reweigh "$2" cn calibrator --calibrator "$run/calibrator/checkpoint_best.pt"
      ;;
    rarity) reweigh "$2" rarity binarize ;;
    default | token | eq12 | eq12-no-ki)
      rolled_out
      needs=weights options=(--weights-path "$run/weights")
      ;;
    ns | pt | pair | sentence | constant | shuffled)
      for index in "${!method[@]}"; do
        [[ ${method[index]} != --*contrast* ]] || contrast+=("${method[@]:index:2}")
      done
      rolled_out
      reweigh "$2" "$1" weights --scores "$run/weights" "${contrast[@]}" --seed "$3"
      ;;
  esac
  case $1 in
    s2s | rw | cn | gt | df | df+ | eq12-no-ki) warm='warm-s2s' own+=("${no_memory[@]}") ;;
    eq12 | eq12-no-rc) own=(--keyword-weight 1) ;;
    token) own=("${method[@]}" --pair-contrast 0) ;;
    plain) ;;
    *) own=("${method[@]}") ;;
  esac
  if [[ $warm == warm ]]; then once warm_up warm; else once warm_up warm-s2s "${no_memory[@]}"; fi
  fine_tune "$2" "$warm" "$needs" "${options[@]}" "${own[@]}" --seed "$3"
}

prepare_data
queries=$data/$split.raw.query names=()
for system in "${chosen[@]}"; do
  if [[ $system =~ ^(gt|df\+)$ ]] && ! grep -q '[0-9]' "$data/train.quality"; then
    echo "[$system] n/a: the pairs have no ratings" >&2
    continue
  fi
  [[ $system =~ ^(plain|default|constant|shuffled|rarity)$ ]] && runs=$seeds || runs=1
  for ((number = 1; number <= runs; number++)); do
    name=$system.$number
    train_system "$system" "$name" $((seed + number - 1))
    respond "$name" "$name" prepare "$queries" --beam "$beam"
    names+=("$name")
  done
  if [[ ,$mmi, == *,"$system",* ]]; then
    name=$system.1
    once train_reverse
    once stage mmi-queries --after prepare --stdout mmi-queries.txt -- head -n "$mmi_queries" "$queries"
    tune_mmi "$name.mmi" "$name" --max-queries "$mmi_queries"
    respond "$name.mmi" "$name" "tune-$name.mmi mmi-queries" "$run/mmi-queries.txt" --mmi-path "$run/$name.mmi.pt"
    names+=("$name.mmi")
  fi
done

stage report "${report_needs[@]}" "${metric_inputs[@]}" --makes report.html --makes metrics.json -- \
  mlcl dialog compare "$run" "${names[@]}" --split "$split" "${metric_options[@]}" \
  ${judge:+--judge "$judge"} ${teacher:+--teacher "$teacher"}
echo "The report is $run/report.html"
