"""Open a checkpoint, and prepared data to search with it."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from mlcl_plugins.clir.translators.glossary import read_glossary
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.clir.tuning.searcher import Searcher
from mlcl_plugins.files.guest import as_guest
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import protect_inputs


def load_model(checkpoint: PathLike) -> Model:
    with as_guest():  # torch, which is slow to load
        from mlcl_plugins.files.checkpoints import read_checkpoint

    state = read_checkpoint(checkpoint, task="clir_tuning")
    return Model.from_state(state["task_state"], state["model"]["_extra_state"])


def open_searcher(
    data: PathLike,
    checkpoint: PathLike | None,
    *,
    posterior: bool = False,
    max_terms: int | None = None,
    glossary: PathLike | None = None,
) -> Searcher:
    """Without a checkpoint, the translator's own weights serve."""
    prepared = PreparedData(data)
    model = load_model(checkpoint) if checkpoint else Model.untuned(prepared)
    model = dataclasses.replace(model, posterior=posterior or model.posterior)
    if glossary:
        model = model.with_glossary(read_glossary(glossary))
    return Searcher(prepared, model, max_terms)


def protect_data(outputs: Iterable[Path | None], data: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse outputs that would replace a file of the prepared data, or another input."""
    protect_inputs(outputs, [*inputs, *data.rglob("*")])
