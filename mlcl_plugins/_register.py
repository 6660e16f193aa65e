"""Importing this registers every plugin with fairseq; Python's module cache makes that once."""

import importlib
import pkgutil
import sys
from types import TracebackType

from mlcl_plugins import criterions, models, tasks
from mlcl_plugins.text._errors import InputError, describe, note

for _package in (tasks, models, criterions):
    for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)

_print_traceback = sys.excepthook


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Under fairseq's own commands too, bad input gets one message and no traceback."""
    if isinstance(error, InputError):
        note(describe(error))
    else:
        _print_traceback(kind, error, trace)


sys.excepthook = _report
