"""The variables of recipes/dialog.sh and recipes/compare.sh."""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from pathlib import Path

from mlcl_plugins.dialog import LSTM_LOSS, PRETRAINED_LOSS
from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT, ENCODERS
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.text.languages import language_code
from mlcl_plugins.workflows.dialog.evaluation.systems import CONTROLS, OURS, SYSTEMS
from mlcl_plugins.workflows.stages.schedule import Schedule
from mlcl_plugins.workflows.stages.script import Options, Variables, reads


@dataclass(frozen=True)
class Preset:
    arch: str
    words: int
    warm_rate: float
    fine_rate: float
    warm_epochs: int
    epochs: int
    calibrator_dim: int
    calibrator_filters: int


PRESETS = {
    "tiny": Preset("rc_ki_lstm_tiny", 5000, 0.004, 0.002, 4, 1, 64, 32),
    "small": Preset("rc_ki_lstm_small", 8000, 0.002, 0.001, 5, 1, 128, 50),
    "paper": Preset("rc_ki_lstm", 30000, 0.0001, 0.0001, 10, 5, 300, 100),
}
_BATCH_SIZE = 64  # over all workers
_CALIBRATOR_RATE = 0.002
_PRETRAINED_BATCH_SIZE = 16
_LORA_RATE, _ALL_WEIGHTS_RATE = 0.001, 0.0001
_NO_TEACHER = "none"
# The calibrated model alone gets these. The warm start and the plain model get the other options
# of fairseq-train too, since they must match it in architecture and updates.
_LOSS_FLAGS = (
    *("--token-weights", "--contrast-temperature", "--pair-contrast"),
    *("--nll-weight", "--rc-weight", "--keyword-weight", "--echo-weight", "--end-weight"),
)
_RESERVED_FLAGS = ("--calibrator-path", "--weights-path", "--save-dir")


def dialog_variables(options: Options) -> Variables:
    teacher = _teacher(options)
    if options.judge:
        _require_independent_judge(options, teacher)
    preset = PRESETS[options.preset]
    shared, loss = _split_train_options(options.train_options)
    has_subwords = bool(options.words_of("--bpe"))  # they bound the vocabulary already
    files = [path for option in options.handed if option.names_files for path in option.values]
    schedules = _schedules(options, preset)
    if options.pretrained:
        schedules = _pretrained_schedules(options, schedules)
    is_folder = options.pretrained and Path(options.pretrained).is_dir()
    return (
        schedules
        | _teaching(options, teacher)
        | {
            "pretrained_reads": reads([options.pretrained] if is_folder else []),
            "policy": options.policy if options.pretrained else "lstm",
            "teacher": teacher,
            "family": "dialog",
            "arch": preset.arch,
            "words": options.words or (-1 if has_subwords else preset.words),
            "calibrator_dim": preset.calibrator_dim,
            "calibrator_filters": preset.calibrator_filters,
            "prepare_options": options.words_except(),
            "prepare_reads": reads([options.pairs, *files]),
            "train_options": shared,
            "plain_loss": ["--keyword-weight", "0"],
            "default_loss": _calibrated_loss(options, loss),
        }
    )


def compare_variables(options: Options) -> Variables:
    shared, loss = _split_train_options(options.train_options)
    if ("--token-weights", "paper") in itertools.pairwise(loss):
        warn("the controls suit contrast weights only. The paper's form is the system eq12.")
    default_loss = _calibrated_loss(options, loss)
    contrast = [pair for pair in itertools.pairwise(default_loss) if _sets_contrast(pair[0])]
    has_memory = "--arch" not in shared or any("rc_ki_lstm" in word for word in shared)
    no_memory = ["--num-keywords", "0"] if has_memory and not options.pretrained else []
    return dialog_variables(options) | {
        "systems": options.systems if "plain" in options.systems else ["plain", *options.systems],
        "weights_of": {name: system.weights for name, system in SYSTEMS.items()},
        "loss_of": {name: system.loss for name, system in SYSTEMS.items()},
        "needs_ratings": {name: system.needs_ratings for name, system in SYSTEMS.items()},
        "seeds_of": {name: options.seeds if name in OURS + CONTROLS else 1 for name in SYSTEMS},
        "with_mmi": {name: name in options.mmi for name in SYSTEMS},
        "no_memory": no_memory,
        "contrast": list(itertools.chain(*contrast)),
        "s2s_loss": ["--keyword-weight", "0", *no_memory],
        "dft_loss": ["--keyword-weight", "0", "--token-weights", "dft"],
        "paper_loss": ["--keyword-weight", "1"],
        "token_loss": [*default_loss, "--pair-contrast", "0"],
    }


def _calibrated_loss(options: Options, given: list[str]) -> list[str]:
    return [*(PRETRAINED_LOSS if options.pretrained else LSTM_LOSS).split(), *given]


def _teacher(options: Options) -> str | None:
    """Where no CNN is needed for rollouts, the ready calibrator is the default for English."""
    if options.teacher:
        return None if options.teacher == _NO_TEACHER else options.teacher
    *_, language = ["en", *options.words_of("--lang")]
    return DEFAULT if _has_no_rollouts(options) and language_code(language) == "en" else None


def _require_independent_judge(options: Options, teacher: str | None) -> None:
    """A model goes by its name's last part, which a folder with a copy of it has too."""
    judge = Path(options.judge).name
    teachers = ENCODERS if teacher == DEFAULT else [teacher or ""]
    if any(judge == Path(name).name for name in teachers):
        raise InputError("the judge taught the calibrator. Choose another.")
    if judge == Path(options.pretrained or "").name:
        raise InputError("the judge is the model that is tuned. Choose another.")


def _teaching(options: Options, teacher: str | None) -> Variables:
    is_file = teacher is not None and Path(teacher).is_file()
    if not is_file and teacher != DEFAULT:
        return {
            "teacher_options": ["--encoder", teacher],
            "teacher_reads": [],
            "partial_echoes": options.partial_echoes or bool(options.pretrained),  # it can copy
            "scores_pairs": False,
        }
    return {
        "teacher_options": ["--calibrator", teacher, "--max-pairs", options.teacher_pairs],
        "teacher_reads": reads([teacher] if is_file else []),
        "partial_echoes": True,
        "scores_pairs": _has_no_rollouts(options),
    }


def _has_no_rollouts(options: Options) -> bool:
    is_stored = getattr(options, "scores", "stored") == "stored"  # compare.sh has no choice
    return bool(options.pretrained) and options.policy == "context" and is_stored


def _sets_contrast(flag: str) -> bool:
    return flag in ("--contrast-temperature", "--pair-contrast")


def _schedules(options: Options, preset: Preset) -> dict[str, Schedule]:
    batch_size = options.batch_size or math.ceil(_BATCH_SIZE / options.workers)
    schedule = functools.partial(Schedule, batch_size=batch_size, workers=options.workers)
    warm_epochs = options.warm_epochs or preset.warm_epochs
    as_paper = options.preset == "paper"
    generator = functools.partial(  # only these get what follows `--`
        schedule,
        update_freq=_counts("--update-freq", options.train_options) or [1],
        max_tokens=next(iter(_counts("--max-tokens", options.train_options)), None),
    )
    return {
        "calibrator_plan": schedule(options.calibrator_epochs, _CALIBRATOR_RATE, as_paper),
        "warm_plan": generator(warm_epochs, preset.warm_rate, stepped=True),
        "fine_plan": generator(options.epochs or preset.epochs, preset.fine_rate, as_paper),
        "reverse_plan": schedule(options.reverse_epochs or warm_epochs, preset.warm_rate, as_paper),
    }


def _pretrained_schedules(options: Options, lstm: dict[str, Schedule]) -> dict[str, Schedule]:
    """--batch-size and what follows `--` are the pretrained model's. The LSTM only rolls out."""
    trains_all = ("--tune", "all") in itertools.pairwise(options.train_options)
    tuning = replace(
        lstm["fine_plan"],
        epochs=options.epochs or 1,
        rate=_ALL_WEIGHTS_RATE if trains_all else _LORA_RATE,
        stepped=False,
        batch_size=options.batch_size or math.ceil(_PRETRAINED_BATCH_SIZE / options.workers),
    )
    size = math.ceil(_BATCH_SIZE / options.workers)
    return {
        "calibrator_plan": replace(lstm["calibrator_plan"], batch_size=size),
        "warm_plan": replace(lstm["warm_plan"], batch_size=size, update_freq=[1], max_tokens=None),
        "fine_plan": tuning,
        "reverse_plan": replace(tuning, epochs=options.reverse_epochs or tuning.epochs),
    }


def _counts(flag: str, train_options: list[str]) -> list[int]:
    """The last value of an option that is a count, or a list of them. Empty if it is not given."""
    given = [value for word, value in itertools.pairwise(train_options) if word == flag]
    counts = given[-1].strip("[]()").split(",") if given else []
    if not all(count.strip().isdecimal() and int(count) for count in counts):
        raise InputError(f"{flag} is {given[-1]!r}. Give a whole number above 0.")
    return list(map(int, counts))


def _split_train_options(words: list[str]) -> tuple[list[str], list[str]]:
    """Those for every generator, and those of the calibrated model's loss."""
    shared, loss = [], []
    remaining = iter(words)
    for word in remaining:
        if word in _RESERVED_FLAGS:
            raise InputError(f"the recipe sets {word} itself. Drop it.")
        if word not in _LOSS_FLAGS:
            shared.append(word)
        elif (value := next(remaining, None)) is None:
            raise InputError(f"{word} needs a value. See --help.")
        else:
            loss += [word, value]
    return shared, loss
