"""Make a bundle from a run, from prepared data, or from another bundle."""

import dataclasses
import filecmp
from collections.abc import Sequence
from pathlib import Path

from mlcl_plugins.clir.search.collection import find_corpus
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.serving.bundle import KIND, Bundle, Documents, Language, save_bundle
from mlcl_plugins.clir.serving.languages import untuned_model
from mlcl_plugins.clir.serving.snapshot import require_whole
from mlcl_plugins.clir.translators.glossary import read_glossary
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import BASELINE, POSTERIOR, Model
from mlcl_plugins.files.errors import InputError, excerpts, note
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import RUN_KIND, kind_of, protect_inputs
from mlcl_plugins.workflows.clir.data.private_features import without_private_words
from mlcl_plugins.workflows.clir.search.loading import held_still, is_bundle, open_models

UNTUNED = "untuned"  # the setting of a bundle that was made from the sources alone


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
    if not checkpoint and _is_only_in_its_bundle(source):
        source = source / "bundle"
    is_run = kind_of(source) == RUN_KIND
    with held_still(source) as folder:
        if is_run and not checkpoint:
            opened = [_winner(folder, glossary)]
        else:
            models = open_models(
                folder / "data" if is_run else folder, checkpoint, glossary=glossary
            )
            opened = [(data, model, _name(data, checkpoint)) for data, model in models]
        data = opened[0][0]
        has_postings = not isinstance(data, Bundle) or data.has_index
        if not (has_postings or documents or no_index):
            raise InputError(f"{source} was made with --no-index. Give --documents, or --no-index.")
        if documents:
            corpus = find_corpus(documents)
            is_indexed = has_postings and data.index.is_of(corpus)
            given = Documents(data.folder / "index", corpus, is_indexed=is_indexed)
        else:
            texts = _with_texts(folder / "bundle", data) if is_run else data
            given = Documents(
                data.folder / "index", None, texts if isinstance(texts, Bundle) else None
            )
        languages = [_language(*own, posterior=posterior) for own in opened]
        drop = data.drop_self_matches
        save_bundle(out, languages, given, with_index=not no_index, drop_self_matches=drop)
    _describe(Bundle(out))


def write_joint_bundle(runs: Sequence[Path], out: Path, *, documents: Path) -> None:
    """Of each language's run, the setting that won. All were tuned on these documents."""
    protect_inputs([out], [*runs, documents])
    opened = [_winner(run, None) for run in runs]
    data = opened[0][0]
    languages = [_language(*own, posterior=False) for own in opened]
    given = Documents(data.folder / "index", find_corpus(documents))
    save_bundle(out, languages, given, drop_self_matches=data.drop_self_matches)
    _describe(Bundle(out))


def write_untuned_bundle(
    translators: Sequence[Path],
    out: Path,
    *,
    glossaries: Sequence[Path | None],
    index: Path,
    documents: Path,
    drop_self_matches: bool,
) -> None:
    """Each language has a mixture and perhaps a glossary. `index` is that of the documents."""
    protect_inputs([out], [*translators, *glossaries, index, documents])
    indexed, languages = Index(index), []
    for translator, glossary in zip(translators, glossaries, strict=True):
        model = untuned_model(Mixture.load(translator), indexed)
        model = model.with_glossary(read_glossary(glossary)) if glossary else model
        languages.append(Language(model, translator, UNTUNED, is_fitted=True))
    given = Documents(index, find_corpus(documents))
    save_bundle(out, languages, given, drop_self_matches=drop_self_matches)
    _describe(Bundle(out))


def _is_only_in_its_bundle(run: Path) -> bool:
    """An untuned run, or one of several languages, has no one model beside its bundle."""
    if kind_of(run) != RUN_KIND or not is_bundle(run / "bundle"):
        return False
    languages = Bundle(run / "bundle").languages()
    return len(languages) > 1 or languages[0].setting == UNTUNED


def _language(data: PreparedData, model: Model, setting: str, *, posterior: bool) -> Language:
    if posterior and not model.posterior:
        model = dataclasses.replace(model, posterior=True)
        setting = POSTERIOR if setting == BASELINE else f"{setting}, {POSTERIOR}"
    may_store = None
    if not data.hides_rare_words:
        model, may_store = without_private_words(model, data)
        note("Words that only one or two queries of a log or of clicks have are left out.")
    home = data.home if isinstance(data, Bundle) else data.folder
    return Language(model, home / "translator", setting, data.plf_probabilities, may_store)


def _winner(run: Path, glossary: Path | None) -> tuple[PreparedData, Model, str]:
    """In an early run, model.pt is the best tuned setting even where an untuned one won."""
    for name in ("model.pt", "metrics.json"):
        if not (run / name).is_file():
            raise InputError(f"{run} has no {name}. Run recipes/clir.sh on it to the end.")
    setting = read_json(run / "metrics.json")["chosen"]
    ((data, model),) = open_models(run / "data", run / "model.pt", glossary=glossary)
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
    space = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
    settings = (f"{own.query_analyser.language} ({own.setting})" for own in bundle.languages())
    note(f"{bundle.folder} has {holds} ({space}), and translates from {', '.join(settings)}.")
    if bundle.field_names and (texts := bundle.texts()):
        note(f"Whoever searches it can see the fields {excerpts(bundle.field_names, 30)}.")
        if not texts[0][0]:
            note("If one of them is the title, say so with --column title=NAME.")
    if bundle.has_index and not bundle.has_texts:
        note("Its hits are bare ids. Give --documents for titles and snippets.")
    if not bundle.has_translator:
        note("It has no translator of its own, so it needs the translation with each query.")
