# shellcheck shell=bash
# What dialog.sh and compare.sh share: options, presets, and the stages up to the calibrator.
# shellcheck disable=SC2034  # the recipes use these variables
source "$(dirname "${BASH_SOURCE[0]}")/_common.sh"

family=dialog preset=small words='' batch='' seed=1 workers=1 teacher='' word_vectors='' vectors=''
rollout=token rollouts=2 subset=3000
warm_epochs='' epochs='' reverse_epochs='' calibrator_epochs=3
method=(--token-weights contrast --contrast-temperature 1.5 --pair-contrast 0.5)
report_needs=() prepare_options=() prepare_inputs=() train_options=() loss_options=() positional=()

# parse_options ARGUMENT...; the recipe lists its own options, each with a value, in $own_options.
parse_options() {
  local known=" preset words seed workers teacher word-vectors vectors rollout rollouts subset"
  known+=" warm-epochs epochs reverse-epochs calibrator-epochs ${own_options-} "
  local name
  while (($#)); do
    case $1 in
      -h | --help) usage && exit 0 ;;
      --) split_train_options "${@:2}" && break ;;
      --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
      --keep-case) prepare_options+=("$1") && shift ;;
      --quality-range)
        (($# >= 3)) || fail "--quality-range needs LOW and HIGH."
        prepare_options+=("${@:1:3}") && shift 3
        ;;
      --valid | --test | --lang | --bpe | --max-length | --valid-size | --test-size | --encoding)
        need_value "$@"
        [[ $1 != --valid && $1 != --test ]] || prepare_inputs+=(--reads "$2")
        prepare_options+=("$1" "$2") && shift 2
        ;;
      --*)
        name=${1#--}
        [[ $known == *" $name "* ]] || fail "$1 is not an option. See --help."
        need_value "$@"
        printf -v "${name//-/_}" %s "$2" && shift 2
        ;;
      *) positional+=("$1") && shift ;;
    esac
  done
  ((${#positional[@]} == 2)) || fail "give PAIRS and RUN, and options after them. See --help."
  pairs=${positional[0]} run=${positional[1]%/} data=${positional[1]%/}/data
  apply_preset
  check_options
  choose_trainer
}

# The calibrated model alone gets the options of its loss. The warm start and the plain model get
# the rest too, since they must match it in architecture and updates.
split_train_options() {
  while (($#)); do
    case $1 in
      --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
      --token-weights | --contrast-temperature | --pair-contrast | --nll-weight | --rc-weight | \
        --keyword-weight)
        need_value "$@"
        loss_options+=("$1" "$2") && shift 2
        ;;
      # The recipe works these into its own schedule and rollouts.
      --max-epoch) need_value "$@" && warm_epochs=$2 epochs=$2 && shift 2 ;;
      --batch-size) need_value "$@" && batch=$2 && shift 2 ;;
      --rollout) need_value "$@" && rollout=$2 && shift 2 ;;
      --rollouts) need_value "$@" && rollouts=$2 && shift 2 ;;
      --calibrator-path | --weights-path | --save-dir) fail "the recipe sets $1 itself. Drop it." ;;
      *) train_options+=("$1") && shift ;;
    esac
  done
}

apply_preset() {
  case $preset in
    tiny) arch=rc_ki_lstm_tiny cap=5000 rate=0.004 fine_rate=0.002 sizes=(64 32) usual=(4 1) ;;
    small) arch=rc_ki_lstm_small cap=8000 rate=0.002 fine_rate=0.001 sizes=(128 50) usual=(5 1) ;;
    paper) arch=rc_ki_lstm cap=30000 rate=0.0001 fine_rate=0.0001 sizes=(300 100) usual=(10 5) ;;
    *) fail "--preset is '$preset'. Give tiny, small or paper." ;;
  esac
  [[ " ${prepare_options[*]} " != *" --bpe "* ]] || cap=-1  # subwords bound the vocabulary already
  : "${words:=$cap}"
  : "${warm_epochs:=${usual[0]}}" "${epochs:=${usual[1]}}" "${reverse_epochs:=$warm_epochs}"
}

# Faults that would otherwise show only after hours of training.
check_options() {
  local name
  for name in warm_epochs epochs reverse_epochs calibrator_epochs; do
    [[ ${!name} =~ ^[0-9]*\.?[0-9]+$ && ${!name} =~ [1-9] ]] ||
      fail "--${name//_/-} is '${!name}'. Give a number above 0, such as 2 or 0.5."
  done
  [[ $seed =~ ^(0|[1-9][0-9]{0,8})$ ]] || fail "--seed is '$seed'. Give a whole number."
  [[ $rollouts =~ ^[1-9][0-9]*$ ]] || fail "--rollouts is '$rollouts'. Give a count from 1."
  [[ $words =~ ^(-1|[1-9][0-9]*)$ ]] || fail "--words is '$words'. Give a count from 1."
  [[ $batch =~ ^([1-9][0-9]*)?$ ]] || fail "--batch-size is '$batch'. Give a count from 1."
  [[ $subset =~ ^([1-9][0-9]*|all)$ ]] || fail "--subset is '$subset'. Give a count, or all."
  [[ $rollout =~ ^(token|prefix)$ ]] || fail "--rollout is '$rollout'. Give token or prefix."
  for name in "$vectors" "$word_vectors"; do
    [[ -z $name || -f $name ]] || fail "$name: no such file. Check the path."
  done
  metric_inputs=(${vectors:+--reads "$vectors"}) metric_options=(${vectors:+--vectors "$vectors"})
}

# Set $schedule: train for $1 epochs at the rate $2, which is `stepped` down by 0.9 each epoch as
# in the paper, or `annealed` to nearly 0, so that the last batches leave no mark of their own.
schedule() {
  local updates size=${batch:-$(((64 + workers - 1) / workers))}
  updates=$(LC_ALL=C awk -v epochs="$1" -v size=$((size * workers)) \
    'END { n = epochs * int((NR + size - 1) / size); print int(n) + (n > int(n)) }' "$data/train.query")
  schedule=(--optimizer adam --adam-betas '(0.9, 0.98)' --lr "$2" --max-update "$updates"
    --batch-size "$size" --required-batch-size-multiple 1
    --log-interval 200 --no-epoch-checkpoints)
  if [[ $3 == stepped || $preset == paper ]]; then
    schedule+=(--lr-scheduler fixed --force-anneal 2 --lr-shrink 0.9)
  else
    schedule+=(--lr-scheduler polynomial_decay --total-num-update "$updates" --end-learning-rate 1e-5)
  fi
}

# Set $after to the options of `stage` for a list of earlier stages.
after() {
  local name
  after=()
  for name in $1; do after+=(--after "$name"); done
}

prepare_data() {
  stage prepare --reads "$pairs" "${prepare_inputs[@]}" --makes data -- \
    mlcl dialog prepare "$pairs" --out "$data" --seed "$seed" "${prepare_options[@]}"
  stage binarize --after prepare --afresh --makes data/dict.query.txt --makes data/dict.response.txt -- \
    fairseq-preprocess -s query -t response --joined-dictionary --nwordssrc "$words" \
    --trainpref "$data/train" --validpref "$data/valid" --testpref "$data/test" --destdir "$data"
}

train_calibrator() {
  local inputs=(--after binarize) options=()
  if [[ $teacher ]]; then
    stage teacher --after binarize --makes teacher -- \
      mlcl dialog teach "$data" --encoder "$teacher" --out "$run/teacher"
    inputs+=(--after teacher) options+=(--teacher-path "$run/teacher")
  fi
  if [[ $word_vectors ]]; then
    inputs+=(--reads "$word_vectors") options+=(--word-vectors "$word_vectors")
  fi
  schedule "$calibrator_epochs" 0.002 annealed
  stage calibrator "${inputs[@]}" --makes calibrator -- "${fairseq_train[@]}" "$data" \
    --task rank_calibration --arch rank_calibrator --criterion multi_level_contrastive \
    --embed-dim "${sizes[0]}" --filters "${sizes[1]}" "${schedule[@]}" --seed "$seed" \
    --save-dir "$run/calibrator" "${options[@]}"
}

# train_generator NAME STAGES OPTION...: a generator in RUN/NAME, after the named stages.
# Its best checkpoint is its last, so that the systems compared have had the same updates.
train_generator() {
  after "$2"
  stage "$1" "${after[@]}" --makes "$1" -- "${fairseq_train[@]}" "$data" \
    --task contrastive_dialog --arch "$arch" --criterion token_calibrated_nll --sentence-avg \
    --clip-norm 25 "${schedule[@]}" --seed "$seed" --save-dir "$run/$1" \
    --best-checkpoint-metric num_updates --maximize-best-checkpoint-metric "${@:3}"
}

# warm_up NAME OPTION...: plain likelihood, since rollouts from an untrained model are noise.
warm_up() {
  schedule "$warm_epochs" "$rate" stepped
  train_generator "$1" binarize "${train_options[@]}" --keyword-weight 0 "${@:2}"
}

# fine_tune NAME WARM STAGES OPTION...
fine_tune() {
  schedule "$epochs" "$fine_rate" annealed
  train_generator "$1" "$2 $3" --finetune-from-model "$run/$2/checkpoint_best.pt" \
    "${train_options[@]}" "${@:4}"
}

train_reverse() {
  schedule "$reverse_epochs" "$rate" annealed
  train_generator reverse binarize --reverse --num-keywords 0
}

# weigh NAME MODEL: token scores in RUN/NAME, from rollouts of the generator in RUN/MODEL.
weigh() {
  local options=(--rollout "$rollout" --rollouts "$rollouts" --seed "$seed" --workers "$workers")
  [[ $subset == all ]] || options+=(--subset "$subset")
  stage "$1" --after "$2" --after calibrator --makes "$1" -- mlcl dialog weigh \
    "$run/$2/checkpoint_best.pt" "$run/calibrator/checkpoint_best.pt" "$data" --out "$run/$1" \
    "${options[@]}"
}

# tune_mmi NAME MODEL OPTION...: RUN/NAME.pt, the reverse model with weights tuned for MODEL.
tune_mmi() {
  stage "tune-$1" --after "$2" --after reverse --makes "$1.pt" -- mlcl dialog tune-mmi \
    "$run/$2/checkpoint_best.pt" "$run/reverse/checkpoint_best.pt" "$data" --out "$run/$1.pt" "${@:3}"
}

# respond NAME MODEL STAGES QUERIES OPTION...: RUN/responses/NAME.txt, after MODEL and STAGES.
respond() {
  after "$2 $3"
  stage "respond-$1" "${after[@]}" --stdout "responses/$1.txt" -- \
    mlcl dialog respond "$run/$2/checkpoint_best.pt" --input "$4" "${@:5}"
  report_needs+=(--after "respond-$1")
}
