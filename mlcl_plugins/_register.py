"""Importing this registers every plugin with fairseq; Python's module cache makes that once."""

import errno
import importlib
import pkgutil
import sys
from types import TracebackType
from typing import cast

from mlcl_plugins import criterions, models, tasks
from mlcl_plugins.files.errors import InputError, describe, note

for _package in (tasks, models, criterions):
    for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)

_print_traceback = sys.excepthook
# fairseq opens these checkpoints itself, before any plugin can check them.
_CHECKPOINT_FAULTS = (
    "Cannot load model parameters from checkpoint",
    "Model file not found",
    "--finetune-from-model",
)


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Under fairseq's own commands too, bad input gets one message and no traceback."""
    if str(error).startswith(_CHECKPOINT_FAULTS) and isinstance(error.__context__, InputError):
        error = error.__context__  # fairseq hides whatever a model says while it loads
    if isinstance(error, InputError) or getattr(error, "errno", None) == errno.ENOSPC:
        note(describe(cast(InputError | OSError, error)))
    elif str(error).startswith(_CHECKPOINT_FAULTS):
        note(f"error: {str(error).rstrip('.')}. Give a checkpoint of this task and architecture.")
    else:
        _print_traceback(kind, error, trace)


sys.excepthook = _report
