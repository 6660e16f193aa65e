#!/usr/bin/env bash
# Train a response generator with and without calibration, and report what changed.
#
# PAIRS is a chat log, or a table with the columns query, response, [quality, dialogue].
# RUN gets data/, {calibrator,plain,model,reverse}/checkpoint_best.pt, mmi.pt, metrics.json and
# report.html. A rerun goes on where it stopped, and redoes what a changed input or option affects.
#
# --pretrained NAME fine-tunes a language model in place of the LSTM; see docs/guides/pretrained.md.
# For the paper's literal Eq. 12, end with `-- --token-weights paper`.
set -euo pipefail
source "$(dirname "$0")/_dialog.sh"
begin dialog "$@"

prepare_data
[[ $scores_pairs ]] || train_calibrator

# The generator that rolls out: the LSTM's warm start, the pretrained model itself, or none.
if [[ $pretrained && $scores == fresh ]]; then
  rolls_out=model
elif [[ $policy == context ]]; then
  rolls_out=context
elif [[ $policy == pretrained ]]; then
  rolls_out=plain
  fine_tune plain warm '' "${plain_loss[@]}"
else
  rolls_out=warm
  warm_up warm
fi
if [[ $scores == stored ]]; then
  if [[ $policy == context ]]; then weigh_context weights; else weigh weights "$rolls_out"; fi
  fine_tune model warm weights --weights-path "$run/weights" "${default_loss[@]}"
else
  fine_tune model warm calibrator --calibrator-path "$run/calibrator/checkpoint_best.pt" \
    --rollout "$rollout" --rollouts "$rollouts" "${default_loss[@]}"
fi
[[ $rolls_out == plain ]] || fine_tune plain warm '' "${plain_loss[@]}"
if [[ $mmi == tuned ]]; then
  train_reverse
  tune_mmi mmi model --max-queries "$tune_queries"
  tune_mmi mmi-plain plain --max-queries "$tune_queries"
fi

queries=$(queries_of test) shown=()
if [[ $pretrained ]]; then
  respond untuned plain prepare "$queries" --untuned
  shown+=(--policy "$rolls_out" ${scores_pairs:+--scorer "$teacher"})
fi
respond plain plain prepare "$queries"
respond model model prepare "$queries"
if [[ $mmi == tuned ]]; then
  respond plain-mmi plain tune-mmi-plain "$queries" --mmi-path "$run/mmi-plain.pt"
  respond model-mmi model tune-mmi "$queries" --mmi-path "$run/mmi.pt"
else
  shown+=(--no-mmi)
fi
mlcl script keep-report "$run" dialog
stage report "${report_needs[@]}" ${vectors:+--reads "$vectors"} \
  --makes report.html --makes metrics.json --makes summary.txt -- \
  mlcl dialog report "$run" --rollout "$rollout" ${vectors:+--vectors "$vectors"} \
  ${judge:+--judge "$judge"} "${shown[@]}"

echo
cat "$run/summary.txt"
echo "The report is $run/report.html"
