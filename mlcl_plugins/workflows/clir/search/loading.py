"""Open a checkpoint, and prepared data or a bundle to search."""

import dataclasses
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from mlcl_plugins.clir.serving.answers import SearchBox
from mlcl_plugins.clir.serving.bundle import KIND as BUNDLE
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.clir.serving.opensearch import EngineAddress
from mlcl_plugins.clir.serving.snapshot import snapshot
from mlcl_plugins.clir.translators.glossary import read_glossary
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.guest import as_guest
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import RUN_KIND, kind_of, protect_inputs


def load_model(checkpoint: PathLike) -> Model:
    with as_guest():  # torch, which is slow to load
        from mlcl_plugins.files.checkpoints import read_checkpoint

    state = read_checkpoint(checkpoint, task="clir_tuning")
    return Model.from_state(state["task_state"], state["model"]["_extra_state"])


def is_bundle(folder: PathLike) -> bool:
    return kind_of(folder) == BUNDLE


def require_bundle(folder: Path, user: str) -> None:
    if not is_bundle(folder):
        raise InputError(f"{user} needs a bundle, and {folder} is none. {_bundle_advice(folder)}")


def held_still(data: PathLike, *, briefly: bool = False) -> AbstractContextManager[Path]:
    """A bundle's snapshot, whose files must be mapped or read before leaving. Else the folder."""
    return snapshot(Path(data), briefly=briefly) if is_bundle(data) else nullcontext(Path(data))


def open_data(folder: PathLike) -> PreparedData:
    if kind_of(folder) == RUN_KIND:
        raise InputError(f"{folder} is a whole run. {_bundle_advice(Path(folder))}")
    return Bundle(folder) if is_bundle(folder) else PreparedData(folder)


def open_models(
    data: PathLike,
    checkpoint: PathLike | None,
    *,
    posterior: bool = False,
    redecode: bool = False,
    glossary: PathLike | None = None,
) -> list[tuple[PreparedData, Model]]:
    """For each query language. Without a checkpoint, a bundle's models or the untuned serve."""
    prepared = open_data(data)
    opened: list[tuple[PreparedData, Model]]
    if not isinstance(prepared, Bundle):
        opened = [(prepared, load_model(checkpoint) if checkpoint else Model.untuned(prepared))]
    elif checkpoint:
        raise InputError(f"{data} is a bundle, which has its model built in. Give no checkpoint.")
    else:
        opened = [(language, language.model()) for language in prepared.languages()]
    if redecode and not all(own.has_translator for own, _ in opened):
        raise InputError(
            f"{data} has no embedded translator. Export the weights to your decoder, and give its "
            "new output with --candidates."
        )
    if posterior and all(model.posterior for _, model in opened):
        note(
            "This model always searches with expected counts, so --posterior changes nothing. "
            "For the untuned setting `posterior`, give prepared data and no model."
        )
    rules = read_glossary(glossary) if glossary else None

    def with_options(model: Model) -> Model:
        model = dataclasses.replace(
            model, posterior=posterior or model.posterior, redecode=redecode or model.redecode
        )
        return model.with_glossary(rules) if rules else model

    return [(own, with_options(model)) for own, model in opened]


def open_search_box(
    data: PathLike,
    checkpoint: PathLike | None = None,
    *,
    posterior: bool = False,
    max_terms: int | None = None,
    glossary: PathLike | None = None,
    engine: EngineAddress | None = None,
) -> SearchBox:
    with held_still(data) as folder:
        opened = open_models(folder, checkpoint, posterior=posterior, glossary=glossary)
        return SearchBox(opened, max_terms=max_terms, engine=engine)


def protect_data(outputs: Iterable[Path | None], data: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse outputs that would replace a file of the prepared data, or another input."""
    protect_inputs(outputs, [*inputs, *data.rglob("*")])


def _bundle_advice(folder: Path) -> str:
    for made in (folder / "bundle", folder.parent / "bundle"):
        if is_bundle(made):
            return f"Give {made}."
    return "Make a bundle with `mlcl clir bundle RUN --out BUNDLE`."
