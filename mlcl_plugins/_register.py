"""Importing this registers every plugin with fairseq; Python's module cache makes that once."""

import errno
import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable
from types import TracebackType

from mlcl_plugins import criterions, models, tasks
from mlcl_plugins.files.errors import InputError, describe, is_out_of_gpu_memory, note

for _package in (tasks, models, criterions):
    for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)

# fairseq opens these checkpoints itself, before any plugin can check them.
_CHECKPOINT_FAULTS = (
    "Cannot load model parameters from checkpoint",
    "Model file not found",
    "--finetune-from-model",
)


@functools.cache
def report_input_errors() -> None:
    """Under fairseq's own commands too, bad input gets one message and no traceback.

    `--user-dir` calls this. The Python interface does not: its caller's hook stays.
    """
    sys.excepthook = functools.partial(_report, sys.excepthook)


def _report(
    otherwise: Callable[..., object],
    kind: type[BaseException],
    error: BaseException,
    trace: TracebackType | None,
) -> None:
    if str(error).startswith(_CHECKPOINT_FAULTS) and isinstance(error.__context__, InputError):
        error = error.__context__  # fairseq hides whatever a model says while it loads
    is_full = getattr(error, "errno", None) == errno.ENOSPC or is_out_of_gpu_memory(error)
    if isinstance(error, InputError) or is_full:
        note(describe(error))
    elif str(error).startswith(_CHECKPOINT_FAULTS):
        note(f"error: {str(error).rstrip('.')}. Give a checkpoint of this task and architecture.")
    else:
        otherwise(kind, error, trace)
