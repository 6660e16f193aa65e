# shellcheck shell=bash
# The stages that dialog.sh and compare.sh share.
source "$(dirname "${BASH_SOURCE[0]}")/_common.sh"

report_needs=() base_reads=()

# schedule PLAN: set $schedule to the options of fairseq-train for its length and learning rate.
schedule() {
  local assignment
  assignment=$(mlcl script schedule "$data" "$1")
  eval "$assignment"
}

# Set $after to the options of `stage` for a list of earlier stages.
after() {
  local name
  after=()
  for name in $1; do after+=(--after "$name"); done
}

prepare_data() {
  stage prepare "${prepare_reads[@]}" --makes data -- \
    mlcl dialog prepare "$pairs" --out "$data" --seed "$seed" "${prepare_options[@]}"
  stage binarize --after prepare --afresh --makes data/dict.query.txt --makes data/dict.response.txt \
    --makes 'data/*.query-response.*' -- \
    fairseq-preprocess -s query -t response --joined-dictionary --nwordssrc "$words" \
    --trainpref "$data/train" --validpref "$data/valid" --testpref "$data/test" --destdir "$data"
}

# queries_of SPLIT: the file to answer. It has the earlier turns, if the data does.
queries_of() {
  if grep -qs '"history"' "$data/mlcl.json"; then
    echo "$data/$1.exact.jsonl"
  else
    echo "$data/$1.raw.query"
  fi
}

train_calibrator() {
  local inputs=(--after binarize) options=()
  if [[ $teacher ]]; then
    stage teacher --after binarize "${teacher_reads[@]}" --makes teacher -- \
      mlcl dialog teach "$data" "${teacher_options[@]}" --out "$run/teacher"
    inputs+=(--after teacher) options+=(--teacher-path "$run/teacher")
  fi
  if [[ $partial_echoes ]]; then options+=(--partial-echoes); fi
  if [[ $word_vectors ]]; then
    inputs+=(--reads "$word_vectors") options+=(--word-vectors "$word_vectors")
  fi
  schedule "$calibrator_plan"
  stage calibrator "${inputs[@]}" --makes calibrator -- "${fairseq_train[@]}" "$data" \
    --task rank_calibration --arch rank_calibrator --criterion multi_level_contrastive \
    --embed-dim "$calibrator_dim" --filters "$calibrator_filters" "${schedule[@]}" \
    --seed "$seed" --save-dir "$run/calibrator" "${options[@]}"
}

# train_generator NAME STAGES OPTION...: a generator in RUN/NAME, after the named stages.
# Its best checkpoint is its last, so that the systems compared have had the same updates.
train_generator() {
  after "$2"
  stage "$1" "${after[@]}" "${base_reads[@]}" --makes "$1" -- "${fairseq_train[@]}" "$data" \
    --task contrastive_dialog --arch "$arch" --criterion token_calibrated_nll --sentence-avg \
    --clip-norm 25 "${schedule[@]}" --seed "$seed" --save-dir "$run/$1" \
    --best-checkpoint-metric num_updates --maximize-best-checkpoint-metric "${@:3}"
}

# train_pretrained NAME STAGES OPTION...
train_pretrained() {
  local arch=hf_causal_lm base_reads=("${pretrained_reads[@]}")
  train_generator "$1" "binarize $2" --pretrained "$pretrained" --precision "$precision" \
    "${train_options[@]}" "${@:3}"
}

# warm_up NAME OPTION...: plain likelihood, since rollouts from an untrained model are noise.
warm_up() {
  local options=()
  [[ $pretrained ]] || options=("${train_options[@]}")
  schedule "$warm_plan"
  train_generator "$1" binarize "${options[@]}" "${plain_loss[@]}" "${@:2}"
}

# fine_tune NAME WARM STAGES OPTION...: a pretrained model is its own warm start.
fine_tune() {
  schedule "$fine_plan"
  if [[ $pretrained ]]; then
    train_pretrained "$1" "$3" "${@:4}"
  else
    train_generator "$1" "$2 $3" --finetune-from-model "$run/$2/checkpoint_best.pt" \
      "${train_options[@]}" "${@:4}"
  fi
}

train_reverse() {
  schedule "$reverse_plan"
  if [[ $pretrained ]]; then
    train_pretrained reverse '' --reverse
  else
    train_generator reverse binarize --reverse --num-keywords 0
  fi
}

# weigh NAME MODEL: token scores in RUN/NAME, from rollouts of the generator in RUN/MODEL.
weigh() {
  local options=(--rollout "$rollout" --rollouts "$rollouts" --seed "$seed" --workers "$workers")
  [[ $subset == all ]] || options+=(--subset "$subset")
  [[ $policy == lstm ]] || options+=(--precision "$precision")
  stage "$1" --after "$2" --after calibrator --makes "$1" -- mlcl dialog weigh \
    "$run/$2/checkpoint_best.pt" "$run/calibrator/checkpoint_best.pt" "$data" --out "$run/$1" \
    "${options[@]}"
}

# weigh_context NAME: token scores in RUN/NAME, from the pretrained model's probabilities.
# A calibrator that would teach the CNN scores the pairs itself, since there are no rollouts.
weigh_context() {
  local inputs=(--after calibrator) scorer=$run/calibrator/checkpoint_best.pt
  if [[ $scores_pairs ]]; then inputs=(--after binarize "${teacher_reads[@]}") scorer=$teacher; fi
  stage "$1" "${inputs[@]}" "${pretrained_reads[@]}" --makes "$1" -- mlcl dialog weigh-context \
    "$pretrained" "$scorer" "$data" --out "$run/$1" --precision "$precision"
}

# tune_mmi NAME MODEL OPTION...: RUN/NAME.pt, the reverse model with weights tuned for MODEL.
tune_mmi() {
  stage "tune-$1" --after "$2" --after reverse --makes "$1.pt" -- mlcl dialog tune-mmi \
    "$run/$2/checkpoint_best.pt" "$run/reverse/checkpoint_best.pt" "$data" --out "$run/$1.pt" "${@:3}" \
    ${pretrained:+--precision "$precision"}
}

# respond NAME MODEL STAGES QUERIES OPTION...: RUN/responses/NAME.txt, after MODEL and STAGES.
respond() {
  after "$2 $3"
  stage "respond-$1" "${after[@]}" --stdout "responses/$1.txt" -- \
    mlcl dialog respond "$run/$2/checkpoint_best.pt" --input "$4" "${@:5}" \
    ${pretrained:+--precision "$precision"}
  report_needs+=(--after "respond-$1")
}
