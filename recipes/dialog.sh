#!/usr/bin/env bash
# Train a response generator with and without calibration, and report what changed.
#
# Usage: dialog.sh PAIRS RUN [OPTION...] [-- FAIRSEQ-TRAIN OPTION...]
#
# PAIRS is a table with the columns query, response and optionally quality and dialogue.
# RUN gets data/, {calibrator,plain,model,reverse}/checkpoint_best.pt, mmi.pt, metrics.json and
# report.html. A rerun goes on where it stopped, and redoes what a changed input or option affects.
#
#   --preset tiny|small|paper   model size (small)
#   --words N                   vocabulary size (by preset; unlimited with --bpe)
#   --seed N, --workers N       random seed (1); training processes, one for each GPU if any (1)
#   --vectors FILE              word vectors for the report's embedding metrics
#   --word-vectors FILE         pretrained word vectors for the calibrator
#   --teacher NAME              a sentence encoder that teaches the calibrator
#   --rollout token|prefix      where a sample starts (token)
#   --rollouts N                samples for each token (2)
#   --subset N|all              pairs to roll out; a small network predicts the rest (3000)
#   --scores stored|fresh       roll out once, or at every update (stored)
#   --warm-epochs E, --epochs E, --reverse-epochs E, --calibrator-epochs E
#                               the length of each training; fractions are allowed
#   --tune-queries N            validation queries for tuning MMI (500)
#
# Options of `mlcl dialog prepare` are handed to it. For the paper's literal Eq. 12, end with
# `-- --token-weights paper`.
set -euo pipefail
source "$(dirname "$0")/_dialog.sh"

own_options='scores tune-queries' scores=stored tune_queries=500
parse_options "$@"
[[ $scores =~ ^(stored|fresh)$ ]] || fail "--scores is '$scores'. Give stored or fresh."
[[ $tune_queries =~ ^[1-9][0-9]*$ ]] || fail "--tune-queries is '$tune_queries'. Give a count."

prepare_data
train_calibrator
warm_up warm
if [[ $scores == stored ]]; then
  weigh weights warm
  fine_tune model warm weights --weights-path "$run/weights" "${method[@]}" "${loss_options[@]}"
else
  fine_tune model warm calibrator --calibrator-path "$run/calibrator/checkpoint_best.pt" \
    --rollout "$rollout" --rollouts "$rollouts" "${method[@]}" "${loss_options[@]}"
fi
fine_tune plain warm '' --keyword-weight 0
train_reverse
tune_mmi mmi model --max-queries "$tune_queries"
tune_mmi mmi-plain plain --max-queries "$tune_queries"

queries=$data/test.raw.query
respond plain plain prepare "$queries"
respond model model prepare "$queries"
respond plain-mmi plain tune-mmi-plain "$queries" --mmi-path "$run/mmi-plain.pt"
respond model-mmi model tune-mmi "$queries" --mmi-path "$run/mmi.pt"
stage report "${report_needs[@]}" "${metric_inputs[@]}" \
  --makes report.html --makes metrics.json --makes summary.txt -- \
  mlcl dialog report "$run" --rollout "$rollout" "${metric_options[@]}"

echo
cat "$run/summary.txt"
echo "The report is $run/report.html"
