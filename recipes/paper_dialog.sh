#!/usr/bin/env bash
# "Enhancing Dialogue Generation via Multi-Level Contrastive Learning" (Li, Li, Wang, Liu and Lam),
# as a plain list of commands to copy and edit. docs/method/dialogue.md says what the paper leaves
# open. At the paper's size this needs a GPU, and ARCH=rc_ki_lstm_tiny suits a CPU.
#
#   paper_dialog.sh PAIRS OUT [further options for every fairseq-train]
set -euo pipefail
pairs=${1:?give a chat log or a table of pairs} out=${2:?give a folder for the results}
data=$out/data

training=(--user-dir mlcl_plugins --optimizer adam --adam-betas '(0.9, 0.98)' --batch-size 64
  --lr-scheduler fixed --force-anneal 2 --lr-shrink 0.9 --no-epoch-checkpoints --seed 1)
generator=(--task contrastive_dialog --arch "${ARCH:-rc_ki_lstm}" --criterion token_calibrated_nll
  --sentence-avg --clip-norm 25 --lr 0.0001)

mlcl dialog prepare "$pairs" --out "$data"
fairseq-preprocess -s query -t response --joined-dictionary --nwordssrc 30000 --destdir "$data" \
  --trainpref "$data/train" --validpref "$data/valid" --testpref "$data/test"

# The rank-aware calibrator (section 2.3).
fairseq-train "$data" "${training[@]}" --task rank_calibration --arch rank_calibrator \
  --criterion multi_level_contrastive --embed-dim 300 --filters 100 --lr 0.002 --max-epoch 3 \
  --save-dir "$out/calibrator" "${@:3}"

# A warm start on likelihood alone, since rollouts from an untrained model are noise.
fairseq-train "$data" "${training[@]}" "${generator[@]}" --keyword-weight 0 --max-epoch 10 \
  --save-dir "$out/warm" "${@:3}"

# Eq. 12: likelihood, the calibrated loss with rollouts at every update, and knowledge inference.
fairseq-train "$data" "${training[@]}" "${generator[@]}" --token-weights paper --max-epoch 5 \
  --finetune-from-model "$out/warm/checkpoint_last.pt" \
  --calibrator-path "$out/calibrator/checkpoint_best.pt" --save-dir "$out/model" "${@:3}"

# The response-to-query model, and the weights with which MMI reranks the 50 best (section 3.2).
fairseq-train "$data" "${training[@]}" "${generator[@]}" --reverse --num-keywords 0 --max-epoch 10 \
  --save-dir "$out/reverse" "${@:3}"
mlcl dialog tune-mmi "$out/model/checkpoint_last.pt" "$out/reverse/checkpoint_last.pt" "$data" \
  --out "$out/mmi.pt"

# Answer the test queries without MMI and with it, and keep the answers in the queries' order.
fairseq-generate "$data" --user-dir mlcl_plugins --task contrastive_dialog --batch-size 16 \
  --path "$out/model/checkpoint_last.pt" --beam 5 >"$out/beam.log"
fairseq-generate "$data" --user-dir mlcl_plugins --task contrastive_dialog --batch-size 16 \
  --path "$out/model/checkpoint_last.pt" --beam 50 --mmi-path "$out/mmi.pt" >"$out/mmi.log"
grep '^D-' "$out/beam.log" | sort -t - -k 2,2n | cut -f 3- >"$out/beam.txt"
grep '^D-' "$out/mmi.log" | sort -t - -k 2,2n | cut -f 3- >"$out/mmi.txt"

mlcl dialog evaluate "$out/beam.txt" "$out/mmi.txt" --reference "$data/test.raw.response" \
  --queries "$data/test.raw.query"
