"""fairseq's options are seen at work in a real run, or refused."""

import re
import shlex
import sys
from unittest import mock

import pytest
from commands import fairseq
from toy_dialog import CALIBRATOR, GENERATOR, SIZES

from mlcl_plugins.files.errors import InputError

DIALOG, CALIBRATION, CLIR = "contrastive_dialog", "rank_calibration", "clir_tuning"
MODELS = {
    DIALOG: [*GENERATOR, *SIZES],
    CALIBRATION: CALIBRATOR,
    CLIR: ["--task", CLIR, "--arch", "clir_linear", "--criterion", "listwise_retrieval"],
}

BATCHES = (
    "--log-format json --log-interval 1 --no-progress-bar --data-buffer-size 2 --seed 2 "
    "--required-batch-size-multiple 2 "
)
SIZE_LIMITS = "--batch-size 8 --max-tokens 2000 --skip-invalid-size-inputs-valid-test "
SEARCHES = [
    "--beam 3 --nbest 2 --max-len-a 1 --max-len-b 5 --min-len 2 --lenpen 2 --unkpen 1 "
    "--temperature 0.5 --no-repeat-ngram-size 2 --print-alignment --post-process --no-beamable-mm "
    "--seed 2 --model-overrides \"{{'dropout': 0}}\" --path {tmp}/m.pt --checkpoint-suffix=-1",
    "--sampling --sampling-topk 3 --sampling-topp 0.9 --nbest 5 --unnormalized --fp16",
    "--beam 4 --diverse-beam-groups 2 --diverse-beam-strength 1",
    "--diversity-rate 1",
    "--match-source-len",
]
# Each is one run. Those of `train` share a --save-dir, in this order.
WORKING = {
    "train": [
        BATCHES + SIZE_LIMITS + "--max-update 3 --max-epoch 5 --stop-time-hours 1 --clip-norm 1 "
        "--update-freq 2 --lr 0.01 --stop-min-lr -2 --skip-remainder-batch --sentence-avg "
        "--lr-scheduler inverse_sqrt --log-file {tmp}/log --tensorboard-logdir {tmp}/board "
        "--valid-subset valid,test --ignore-unused-valid-subsets --validate-interval 2 "
        "--validate-interval-updates 2 --validate-after-updates 1 --fixed-validation-seed 3 "
        "--max-tokens-valid 900 --batch-size-valid 9 --max-valid-steps 1 --curriculum 1 "
        "--save-interval 2 --save-interval-updates 1 --keep-interval-updates 1 "
        "--keep-interval-updates-pattern 2 --keep-last-epochs 1 --keep-best-checkpoints 1 "
        "--best-checkpoint-metric num_updates --maximize-best-checkpoint-metric --patience 5",
        "--restore-file {tmp}/save/checkpoint_last.pt --reset-dataloader --reset-lr-scheduler "
        "--reset-meters --reset-optimizer --optimizer-overrides \"{{'eps': 0.1}}\" "
        "--no-save-optimizer-state --no-last-checkpoints --no-epoch-checkpoints --max-update 9 "
        "--grouped-shuffling --update-epoch-batch-itr 1 --update-ordered-indices-seed "
        "--load-checkpoint-on-all-dp-ranks",
        "--continue-once {tmp}/save/checkpoint_last.pt --checkpoint-suffix=-1 --no-save "
        "--lr-scheduler inverse_sqrt --disable-validation",
        "--finetune-from-model {tmp}/save/checkpoint_last.pt --save-dir {tmp}/new "
        "--train-subset test --optimizer sgd",
    ],
    "validate": [
        BATCHES + SIZE_LIMITS + "--valid-subset test --model-overrides \"{{'seed': 3}}\" --fp16"
    ],
    "generate": [
        BATCHES + SIZE_LIMITS + "--gen-subset valid --quiet --results-path {tmp} --post-process "
        "--nbest 2 --distributed-world-size 2 --distributed-rank 1 --unnormalized "
        "--path {tmp}/m.pt --checkpoint-suffix=-1",
        "--num-shards 2 --shard-id 1 --batch-size 2",
    ],
    "interactive": [],
}
DIALOG_ONLY = {
    "train": [
        "--save-dir {tmp}/ema --store-ema --ema-decay 0.5 --ema-start-update 1 --ema-update-freq 2 "
        "--ema-fp32 --max-update 2"
    ],
    "generate": [*SEARCHES, "--prefix-size 2 --scoring sacrebleu", "--score-reference"],
    "interactive": [*SEARCHES, SIZE_LIMITS + "--buffer-size 50"],
}
# fairseq acts on these while it parses, or the check does; or a task has no other way.
READ_EARLY = {"num_shards", "shard_id", "sentence_avg", "unnormalized", "model_overrides"}
# fairseq looks at these only when an epoch ends, or when it has nothing to save.
READ_LATE = {"save_interval", "validate_interval", "validate_interval_updates"}
CASES = [
    *((command, DIALOG) for command in WORKING),
    ("train", CALIBRATION),
    ("validate", CALIBRATION),
]


def runs(command, task):
    is_dialog = task == DIALOG or (command, task) == ("train", CALIBRATION)
    return WORKING[command] + (DIALOG_ONLY.get(command, []) if is_dialog else [])


def parser_of(command):
    from fairseq import options

    with mock.patch.object(sys, "argv", ["", "--user-dir", "mlcl_plugins"]):
        return {
            "train": options.get_training_parser,
            "validate": options.get_validation_parser,
            "generate": options.get_generation_parser,
            "interactive": options.get_interactive_generation_parser,
        }[command]()


def parse(command, *words):
    from fairseq import options

    parser = parser_of(command)
    return parser, options.parse_args_and_arch(parser, list(map(str, words)))


def options_in(parser, line):
    flags = re.findall(r"--[\w-]+", line)
    return {parser._option_string_actions[flag].dest for flag in flags}


def test_the_rules_name_only_real_options():
    from mlcl_plugins.tasks import option_rules

    parsers = [
        parse("train", "data", *MODELS[DIALOG])[0],
        *(parse("validate", "data", "--task", task)[0] for task in MODELS),
        parse("interactive", "data", "--task", DIALOG)[0],
    ]
    real = {action.dest for parser in parsers for action in parser._actions}
    for rule in option_rules.REFUSED:
        assert set(rule.options.split()) <= real


@pytest.fixture
def options_read(monkeypatch):
    """The names that fairseq or a plugin has looked up in a config."""
    from omegaconf import DictConfig

    names, look_up = set(), DictConfig.__getattr__

    def record(config, name):
        caller = sys._getframe(1).f_globals["__name__"]
        if not caller.startswith(("omegaconf", "hydra", "fairseq.dataclass")):
            names.add(name)
        return look_up(config, name)

    monkeypatch.setattr(DictConfig, "__getattr__", record)
    return names


@pytest.mark.parametrize(("command", "task"), CASES)
def test_the_working_options_run_and_are_read(command, task, toy, tmp_path, options_read):
    data, model = toy.data, toy.model if task == DIALOG else toy.calibrator
    (tmp_path / "m-1.pt").symlink_to(model)
    basics = ["--task", task, "--path", model]
    if command == "train":
        basics = [*MODELS[task], "--optimizer", "adam", "--batch-size", 32, "--lr", 0.01]
        basics += ["--max-update", 1, "--save-dir", tmp_path / "save"]
    if command == "interactive":
        (tmp_path / "queries").write_text("do you like tea?\nwhat of snow\n")
        basics += ["--input", tmp_path / "queries"]

    parser = parser_of(command)
    for line in runs(command, task):
        options_read.clear()
        fairseq(command, data, *basics, *shlex.split(line.format(tmp=tmp_path)))
        assert options_in(parser, line) - READ_EARLY - READ_LATE - options_read == set()
    if command == "train":
        assert list((tmp_path / "board" / "valid").glob("events.*"))


@pytest.mark.parametrize(
    ("command", "task", "line", "message"),
    [
        ("generate", CALIBRATION, "", "a calibrator does not generate"),
        ("interactive", CLIR, "", "mlcl clir search"),
        ("train", CALIBRATION, "--criterion cross_entropy", "multi_level_contrastive"),
        ("train", DIALOG, "--criterion ctc --arch lstm", "--criterion ctc cannot be used"),
        ("train", DIALOG, "--bf16", "--bf16 cannot be used here: it means TPUs"),
        ("train", CLIR, "--cpu --distributed-world-size 2", "torchrun"),
        ("train", CLIR, "--store-ema", "cannot average"),
        ("generate", CLIR, "--lenpen=2", "--lenpen 2.0 cannot be used"),
        ("generate", DIALOG, "--score-reference --mmi-path r.pt", "--mmi-path r.pt cannot"),
        ("generate", DIALOG, "--mmi-path r.pt --lenpen 2", "--mmi-length-bonus"),
        ("generate", DIALOG, "--sampling", "--nbest"),
        ("generate", DIALOG, "--diversity-rate 1 --match-source-len", "Keep one"),
        ("generate", DIALOG, "--min-len 9 --max-len-b 3", "above --max-len-b"),
        ("generate", DIALOG, "--model-overrides {'mmi_weight':1}", "as flags"),
        ("interactive", DIALOG, "--print-alignment soft", "Give hard"),
    ],
)
def test_a_refusal_comes_before_any_file_is_read(command, task, line, message):
    basics = [
        "--task",
        task,
        *(MODELS[task][2:] if command == "train" and "--arch" not in line else []),
    ]
    with pytest.raises(InputError, match=message):
        parse(command, "no-such-folder", *basics, *line.split())


def test_fairseqs_own_tasks_and_default_values_are_left_alone():
    assert parse("generate", "data", "--task", "translation", "--print-step")[1].print_step
    assert parse("generate", "data", "--task", CLIR, "--lenpen", 1)[1].lenpen == 1


def test_an_architecture_can_refuse_a_training_option(monkeypatch):
    from mlcl_plugins.models.rc_ki_lstm import RcKiLstm

    monkeypatch.setitem(RcKiLstm.refused_options, "store_ema", "it is too large")
    parse("train", "data", *MODELS[DIALOG])
    with pytest.raises(InputError, match=r"--store-ema cannot .* architecture: it is too large"):
        parse("train", "data", *MODELS[DIALOG], "--store-ema")
