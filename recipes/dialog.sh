#!/usr/bin/env bash
# Train a response generator with and without calibration, and report what changed.
#
# PAIRS is a chat log, or a table with the columns query, response, [quality, dialogue].
# RUN gets data/, {calibrator,plain,model,reverse}/checkpoint_best.pt, mmi.pt, metrics.json and
# report.html. A rerun goes on where it stopped, and redoes what a changed input or option affects.
#
# For the paper's literal Eq. 12, end with `-- --token-weights paper`.
set -euo pipefail
source "$(dirname "$0")/_dialog.sh"
begin dialog "$@"

prepare_data
train_calibrator
warm_up warm
if [[ $scores == stored ]]; then
  weigh weights warm
  fine_tune model warm weights --weights-path "$run/weights" "${default_loss[@]}"
else
  fine_tune model warm calibrator --calibrator-path "$run/calibrator/checkpoint_best.pt" \
    --rollout "$rollout" --rollouts "$rollouts" "${default_loss[@]}"
fi
fine_tune plain warm '' "${plain_loss[@]}"
train_reverse
tune_mmi mmi model --max-queries "$tune_queries"
tune_mmi mmi-plain plain --max-queries "$tune_queries"

queries=$(queries_of test)
respond plain plain prepare "$queries"
respond model model prepare "$queries"
respond plain-mmi plain tune-mmi-plain "$queries" --mmi-path "$run/mmi-plain.pt"
respond model-mmi model tune-mmi "$queries" --mmi-path "$run/mmi.pt"
mlcl script keep-report "$run" dialog
stage report "${report_needs[@]}" ${vectors:+--reads "$vectors"} \
  --makes report.html --makes metrics.json --makes summary.txt -- \
  mlcl dialog report "$run" --rollout "$rollout" ${vectors:+--vectors "$vectors"}

echo
cat "$run/summary.txt"
echo "The report is $run/report.html"
