"""The Python interface (docs/reference/python.md). Names load on first use, and only then torch."""

import importlib
from typing import TYPE_CHECKING, Any

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.extras import naming_missing_extras
from mlcl_plugins.files.guest import as_guest

if TYPE_CHECKING:
    from mlcl_plugins.dialog.weighting.trainers import weighted_loss
    from mlcl_plugins.workflows.clir.evaluation.evaluate import evaluate_runs
    from mlcl_plugins.workflows.clir.search.retriever import Retriever
    from mlcl_plugins.workflows.clir.translation.forests import ScoredForest, read_forests
    from mlcl_plugins.workflows.dialog.clean import Cleaned, clean_log
    from mlcl_plugins.workflows.dialog.clean.records import Verdict, clean_records
    from mlcl_plugins.workflows.dialog.evaluation.evaluate import evaluate_responses
    from mlcl_plugins.workflows.dialog.generation.respond import Responder, Response
    from mlcl_plugins.workflows.dialog.scoring.score import Calibrator, PairScore
    from mlcl_plugins.workflows.recipes.build_search import build_search
    from mlcl_plugins.workflows.recipes.fine_tune import fine_tune

_HOMES = {
    "dialog.weighting.trainers": ("weighted_loss",),
    "workflows.recipes.build_search": ("build_search",),
    "workflows.recipes.fine_tune": ("fine_tune",),
    "workflows.clir.evaluation.evaluate": ("evaluate_runs",),
    "workflows.clir.translation.forests": ("ScoredForest", "read_forests"),
    "workflows.clir.search.retriever": ("Retriever",),
    "workflows.dialog.clean": ("Cleaned", "clean_log"),
    "workflows.dialog.clean.records": ("Verdict", "clean_records"),
    "workflows.dialog.generation.respond": ("Responder", "Response"),
    "workflows.dialog.scoring.score": ("Calibrator", "PairScore"),
    "workflows.dialog.evaluation.evaluate": ("evaluate_responses",),
}
__all__ = [
    "Calibrator",
    "Cleaned",
    "InputError",
    "PairScore",
    "Responder",
    "Response",
    "Retriever",
    "ScoredForest",
    "Verdict",
    "build_search",
    "clean_log",
    "clean_records",
    "evaluate_responses",
    "evaluate_runs",
    "fine_tune",
    "read_forests",
    "weighted_loss",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            with naming_missing_extras(), as_guest():
                found = getattr(importlib.import_module(f"mlcl_plugins.{module}"), name)
            globals()[name] = found
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
