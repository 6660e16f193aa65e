"""The Python interface, described in docs/api.md. Names load on first use, and only then torch."""

import importlib
from typing import TYPE_CHECKING, Any

from mlcl_plugins.text._errors import InputError

if TYPE_CHECKING:
    from mlcl_plugins._api_clir import Retriever, ScoredForest, evaluate_runs, read_forests
    from mlcl_plugins._api_dialog import Calibrator, PairScore, Responder, Response
    from mlcl_plugins.dialog._metrics import evaluate_responses

_HOMES = {
    "_api_clir": ("Retriever", "ScoredForest", "evaluate_runs", "read_forests"),
    "_api_dialog": ("Calibrator", "PairScore", "Responder", "Response"),
    "dialog._metrics": ("evaluate_responses",),
}
__all__ = [
    "Calibrator",
    "InputError",
    "PairScore",
    "Responder",
    "Response",
    "Retriever",
    "ScoredForest",
    "evaluate_responses",
    "evaluate_runs",
    "read_forests",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"mlcl_plugins.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
