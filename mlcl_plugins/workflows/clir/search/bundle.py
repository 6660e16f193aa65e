"""Make a bundle from a run, from prepared data, or from another bundle."""

import dataclasses
import filecmp
from pathlib import Path

from mlcl_plugins.clir.search.collection import find_corpus
from mlcl_plugins.clir.serving.bundle import KIND, Bundle, save_bundle
from mlcl_plugins.clir.serving.snapshot import require_whole
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import BASELINE, POSTERIOR, Model
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import RUN_KIND, kind_of, protect_inputs
from mlcl_plugins.workflows.clir.data.private_features import without_private_words
from mlcl_plugins.workflows.clir.search.loading import held_still, open_model


def write_bundle(
    source: Path,
    out: Path,
    *,
    checkpoint: Path | None = None,
    posterior: bool = False,
    glossary: Path | None = None,
    documents: Path | None = None,
    no_index: bool = False,
) -> None:
    protect_inputs([out], [source, checkpoint, glossary, documents])
    is_run = kind_of(source) == RUN_KIND
    with held_still(source) as folder:
        if is_run and not checkpoint:
            data, model, setting = _winner(folder, glossary)
        else:
            data, model = open_model(
                folder / "data" if is_run else folder, checkpoint, glossary=glossary
            )
            setting = _name(data, checkpoint)
        if posterior and not model.posterior:
            model = dataclasses.replace(model, posterior=True)
            setting = POSTERIOR if setting == BASELINE else f"{setting}, {POSTERIOR}"
        if isinstance(data, Bundle) and not (data.has_index or documents or no_index):
            raise InputError(f"{source} was made with --no-index. Give --documents, or --no-index.")
        may_store = None
        if not data.hides_rare_words:
            model, may_store = without_private_words(model, data)
            note("Words that only one or two queries of a log or of clicks have are left out.")
        texts = None if documents else _with_texts(folder / "bundle" if is_run else folder, data)
        save_bundle(
            out,
            data,
            model,
            setting=setting,
            corpus=documents and find_corpus(documents),
            texts_from=texts,
            with_index=not no_index,
            may_store=may_store,
        )
    _describe(Bundle(out))


def _winner(run: Path, glossary: Path | None) -> tuple[PreparedData, Model, str]:
    """In an early run, model.pt is the best tuned setting even where an untuned one won."""
    for name in ("model.pt", "metrics.json"):
        if not (run / name).is_file():
            raise InputError(f"{run} has no {name}. Run recipes/clir.sh on it to the end.")
    setting = read_json(run / "metrics.json")["chosen"]
    data, model = open_model(run / "data", run / "model.pt", glossary=glossary)
    if setting in (BASELINE, POSTERIOR):
        model = Model.untuned(data, posterior=setting == POSTERIOR).with_glossary(model.glossary)
    return data, model, setting


def _name(data: PreparedData, checkpoint: Path | None) -> str:
    if isinstance(data, Bundle):
        return data.setting
    if checkpoint:
        return f"{checkpoint.resolve().parent.name}/{checkpoint.name}"
    return BASELINE


def _with_texts(folder: Path, data: PreparedData) -> Bundle | None:
    """The bundle in `folder`, if it has the texts of the very documents that `data` has indexed."""
    if kind_of(folder) != KIND or not (bundle := Bundle(folder)).has_texts:
        return None
    names = ["sorted_ids", "id_order", "terms.json", "by_term.columns"]
    same, _, _ = filecmp.cmpfiles(folder / "index", data.folder / "index", names, shallow=False)
    if same != names:
        return None
    require_whole(folder)
    return bundle


def _describe(bundle: Bundle) -> None:
    size = sum(path.stat().st_size for path in bundle.folder.rglob("*") if path.is_file())
    holds = f"{bundle.index.size:,} documents" if bundle.has_index else "no index"
    note(f"{bundle.folder} has the setting {bundle.setting} and {holds}, in {size / 1e6:,.1f} MB.")
    if bundle.has_index and not bundle.has_texts:
        note("Its hits are bare ids. Give --documents for titles and snippets.")
    if not bundle.has_translator:
        note("It has no translator of its own, so it needs the translation with each query.")
