#!/usr/bin/env bash
# Compare the method with the paper's baselines and ablations, and with controls, on any corpus.
#
# RUN gets report.html and metrics.json. The systems share their data, number of updates, warm
# starts, calibrator and rollouts. A rerun goes on where it stopped, and can add systems or seeds.
# Systems that need ratings are n/a without them.
set -euo pipefail
source "$(dirname "$0")/_dialog.sh"
begin compare "$@"

# once FUNCTION ARGUMENT...: run a shared stage the first time that a system needs it.
once() {
  [[ ${finished-} == *"<$*>"* ]] || "$@"
  finished+="<$*>"
}

rolled_out() {
  [[ $scores_pairs ]] || once train_calibrator
  if [[ $policy == context ]]; then
    once weigh_context weights
  elif [[ $policy == pretrained ]]; then
    once fine_tune plain.1 warm '' "${plain_loss[@]}" --seed "$seed"
    once weigh weights plain.1
  else
    once warm_up warm
    once weigh weights warm
  fi
}

# reweigh NAME KIND STAGE OPTION...: the weight file RUN/weights-NAME, and the options to use it.
reweigh() {
  stage "weights-$1" --after "$3" --makes "weights-$1" ${word_vectors:+--reads "$word_vectors"} -- \
    mlcl dialog reweigh "$2" "$data" --out "$run/weights-$1" "${@:4}"
  needs=weights-$1 options=(--weights-path "$run/weights-$1")
}

# train_system SYSTEM NAME SEED; workflows/dialog/evaluation/systems.py says what each system is.
train_system() {
  local warm=warm needs='' options=()
  local -n loss=${loss_of[$1]}_loss
  case ${weights_of[$1]} in
    corpus) reweigh "$2" "$1" binarize ;;
    vectors) reweigh "$2" "$1" binarize ${word_vectors:+--word-vectors "$word_vectors"} ;;
    calibrator)
      once train_calibrator
      reweigh "$2" "$1" calibrator --calibrator "$run/calibrator/checkpoint_best.pt"
      ;;
    rollouts)
      rolled_out
      needs=weights options=(--weights-path "$run/weights")
      ;;
    scores)
      rolled_out
      reweigh "$2" "$1" weights --scores "$run/weights" "${contrast[@]}" --seed "$3"
      ;;
  esac
  if [[ ! $pretrained && ${loss_of[$1]} == s2s ]]; then
    warm='warm-s2s'
    once warm_up "$warm" "${no_memory[@]}"
  elif [[ ! $pretrained ]]; then
    once warm_up "$warm"
  fi
  fine_tune "$2" "$warm" "$needs" "${options[@]}" "${loss[@]}" --seed "$3"
}

prepare_data
queries=$(queries_of "$split") names=()
for system in "${systems[@]}"; do
  if [[ ${needs_ratings[$system]} ]] && ! grep -q '[0-9]' "$data/train.quality"; then
    echo "[$system] n/a: the pairs have no ratings" >&2
    continue
  fi
  for ((number = 1; number <= ${seeds_of[$system]}; number++)); do
    name=$system.$number
    train_system "$system" "$name" $((seed + number - 1))
    respond "$name" "$name" prepare "$queries" --beam "$beam"
    names+=("$name")
  done
  if [[ ${with_mmi[$system]} ]]; then
    name=$system.1
    once train_reverse
    once stage mmi-queries --after prepare --stdout mmi-queries.txt -- head -n "$mmi_queries" "$queries"
    tune_mmi "$name.mmi" "$name" --max-queries "$mmi_queries"
    respond "$name.mmi" "$name" "tune-$name.mmi mmi-queries" "$run/mmi-queries.txt" --mmi-path "$run/$name.mmi.pt"
    names+=("$name.mmi")
  fi
done

mlcl script keep-report "$run" compare
stage report "${report_needs[@]}" ${vectors:+--reads "$vectors"} \
  --makes report.html --makes metrics.json -- \
  mlcl dialog compare "$run" "${names[@]}" --split "$split" ${vectors:+--vectors "$vectors"} \
  ${judge:+--judge "$judge"} ${teacher:+--teacher "$teacher"}
echo "The report is $run/report.html"
