"""The dialogue recipe for a pretrained model, as a function."""

import shlex
from pathlib import Path
from typing import Any

from mlcl_plugins.dialog.calibrator.judge import JudgeName
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.workflows.recipes import run_recipe
from mlcl_plugins.workflows.recipes.settings import DialogSettings
from mlcl_plugins.workflows.runner.resuming import BEST

_FILES = ("valid", "test", "vectors", "word_vectors")


def fine_tune(
    log: PathLike,
    run: PathLike,
    *,
    pretrained: PathLike,
    teacher: PathLike | None = None,
    judge: JudgeName | None = None,
    **options: Any,
) -> Path:
    """Run `recipes/dialog.sh`, or go on with it. Return the calibrated model's checkpoint.

    `options` are the recipe's flags, and `train_options` the words for fairseq-train.
    """
    if callable(teacher):
        raise TypeError("a rerun must find its teacher again: name it as FILE.py:FUNCTION")
    names = {"pretrained": pretrained, "teacher": teacher, "judge": judge}
    options |= {key: name if callable(name) else str(name) for key, name in names.items() if name}
    options |= {key: Path(options[key]) for key in _FILES if options.get(key)}
    words = options.get("train_options", ())
    options["train_options"] = tuple(
        shlex.split(words) if isinstance(words, str) else map(str, words)
    )
    run_recipe(DialogSettings(Path(log), **options), Path(run))
    return Path(run, "model", BEST)
