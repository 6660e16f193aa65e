"""The checkpoint that searches as the setting that won does."""

import json
from pathlib import Path
from typing import Any

import torch

from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import POSTERIOR
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.writing import copy_whole, whole_file
from mlcl_plugins.workflows.clir.evaluation.comparison import Comparison


def write_chosen_model(comparison: Comparison, path: Path) -> None:
    """An untuned winner gets the frame of the best checkpoint, so that fairseq opens it too."""
    chosen, best = comparison.chosen, str(comparison.best_tuned.checkpoint)
    is_as_trained = chosen.redecoded == comparison.best_model.redecode and not comparison.glossary
    if chosen.checkpoint and is_as_trained:
        copy_whole(best, path)
        return
    state = read_checkpoint(best, task="clir_tuning")
    state["task_state"]["redecode"] = chosen.redecoded
    if comparison.glossary:
        rules = comparison.best_model.glossary
        state["task_state"]["glossary"] = json.dumps(rules, ensure_ascii=False)
    if not chosen.checkpoint:
        _undo_tuning(state, comparison.data, posterior=chosen.name == POSTERIOR)
    with whole_file(path, "wb") as stream:
        torch.save(state, stream)


def _undo_tuning(state: dict[str, Any], data: PreparedData, *, posterior: bool) -> None:
    features, model = data.names.features.strings, state["model"]
    state["task_state"] |= {
        "features": json.dumps(features, ensure_ascii=False),
        "vectors": data.weights.vectors,
        "query_analyser": data.query_analyser.settings(),
        "posterior": posterior,
        "scoring": data.index.scoring._asdict(),
        "grown": None,
    }
    state["cfg"]["task"]["grown_lexicon"] = False
    state.pop("last_optimizer_state", None)
    model["shift"] = model["shift"].new_zeros(len(features))
    model["importance"].zero_()
    model["_extra_state"]["weights"] = torch.from_numpy(data.weights.array(features))
    model["_extra_state"]["importance"].zero_()
