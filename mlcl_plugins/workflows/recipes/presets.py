"""The sizes of the dialogue models, and how long and how fast each one trains."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.workflows.recipes.settings import GeneratorSettings
from mlcl_plugins.workflows.recipes.training import Schedule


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
_BATCH_SIZE, _PRETRAINED_BATCH_SIZE = 64, 16  # over all workers
_CALIBRATOR_RATE = 0.002
_LORA_RATE, _ALL_WEIGHTS_RATE = 0.001, 0.0001


def schedules(settings: GeneratorSettings) -> dict[str, Schedule]:
    """Of the calibrator, the warm start, fine-tuning and the reverse model."""
    s, preset = settings, PRESETS[settings.preset]
    as_paper, warm_epochs = s.preset == "paper", s.warm_epochs or preset.warm_epochs
    # --batch-size and what follows `--` are a pretrained model's, since the LSTM only rolls out.
    size = (None if s.pretrained else s.batch_size) or math.ceil(_BATCH_SIZE / s.workers)
    schedule = partial(Schedule, batch_size=size, workers=s.workers)
    generator = partial(
        schedule,
        update_freq=_counts("--update-freq", s.train_options) or [1],
        max_tokens=next(iter(_counts("--max-tokens", s.train_options)), None),
    )
    if s.pretrained:
        trains_all = ("--tune", "all") in itertools.pairwise(s.train_options)
        rate = _ALL_WEIGHTS_RATE if trains_all else _LORA_RATE
        size = s.batch_size or math.ceil(_PRETRAINED_BATCH_SIZE / s.workers)
        warm = schedule(warm_epochs, preset.warm_rate, stepped=True)
        fine = generator(s.epochs or 1, rate, stepped=False, batch_size=size, by_conversation=True)
        reverse = replace(fine, epochs=s.reverse_epochs or fine.epochs, by_conversation=False)
    else:
        warm = generator(warm_epochs, preset.warm_rate, stepped=True)
        fine = generator(s.epochs or preset.epochs, preset.fine_rate, as_paper)
        reverse = schedule(s.reverse_epochs or warm_epochs, preset.warm_rate, as_paper)
    calibrator = schedule(s.calibrator_epochs, _CALIBRATOR_RATE, as_paper)
    return {"calibrator": calibrator, "warm": warm, "fine": fine, "reverse": reverse}


def _counts(flag: str, train_options: Sequence[str]) -> list[int]:
    """The last value of an option that is a count, or a list of them. Empty if it is not given."""
    values = [value for word, value in itertools.pairwise(train_options) if word == flag]
    counts = values[-1].strip("[]()").split(",") if values else []
    if not all(count.strip().isdecimal() and int(count) for count in counts):
        raise InputError(f"{flag} is {values[-1]!r}. Give a whole number above 0.")
    return list(map(int, counts))
