"""One folder with all that searching needs: arrays and JSON, and no path outside itself."""

import functools
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from mlcl_plugins.clir.candidates.features import PAIR
from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.forest.store import load_values, save_values
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.clir.search.scoring import FIELDS, Scoring
from mlcl_plugins.clir.serving.snapshot import CHECKSUMS, checksums
from mlcl_plugins.clir.serving.texts import TEXT_FILES, Texts, save_texts
from mlcl_plugins.clir.translators.embedded import Translator
from mlcl_plugins.clir.translators.glossary import Rule
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.clir.translators.mixture.lookup import Lookup, save_lookup
from mlcl_plugins.clir.translators.mixture.stored import KIND as MIXTURE
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.translators.mixture.vocabulary import save_vocabulary
from mlcl_plugins.clir.tuning.data import PreparedData, Split, load_translator
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import MANIFEST, kind_of, read_manifest, whole_folder
from mlcl_plugins.text.analyser import Analyser

KIND, VERSION = "a search bundle", 2

_LANGUAGES = "languages"  # a folder, and a key of the manifest
_CACHED_ROWS = 256
_LEXICON_TABLES = ("entries", "frequencies", "deletions")
_VOCABULARY_FILES = (MANIFEST, "terms.json", "by_term.start")  # of an index


class Bundle(PreparedData):
    """Prepared data without its queries, and with a model. Large tables stay on disk.

    This is the view of one query language, by default the first. `languages` gives them all.
    """

    def __init__(self, folder: PathLike, language: str | None = None) -> None:
        self.folder = Path(folder)
        about = read_manifest(folder, kind=KIND, version=VERSION, made_by="mlcl clir bundle")
        self._codes = list(about.get(_LANGUAGES, ()))  # none, if there is only one
        self.home = self.folder  # of the model and the translator
        if self._codes:
            self.home = self.folder / _LANGUAGES / (language or self._codes[0])
            about |= about[_LANGUAGES][self.home.name]
        self.query_analyser = Analyser.from_settings(about["query_analyser"])
        self.sizes, self.hides_rare_words = {}, True
        self.has_translator = about["has_translator"]
        self.is_mixed = kind_of(self.home / "translator") == MIXTURE
        self.plf_probabilities = about["plf_probabilities"]
        self.drop_self_matches = about["drop_self_matches"]
        self.has_index: bool = about["has_index"]
        self.has_texts: bool = about["has_texts"]
        self.field_names: list[str] = about.get("fields", [])
        self.has_checksums = CHECKSUMS in about
        self.setting: str = about["setting"]

    def languages(self) -> list["Bundle"]:
        others = [Bundle(self.folder, code) for code in self._codes[1:]]
        for other in others:
            other.index = self.index
        return [self, *others]

    def model(self) -> Model:
        values = load_values(self.home / "model.json")
        weights = _StoredWeights(self.home / "weights")
        scoring = {name: values.pop(name) for name in Scoring._fields if name in values}
        return Model(
            scoring=Scoring(**scoring),
            weights=Weights(cast(dict[str, float], weights), values.pop("vectors")),
            query_analyser=self.query_analyser,
            document_analyser=self.index.analyser,
            glossary=tuple(map(Rule._make, values.pop("glossary"))),
            **{"redecode": True} | values,  # as in bundles that do not say
        )

    def translator(self) -> Mixture | Translator | None:
        translator = load_translator(folder := self.home / "translator")
        if not isinstance(translator, Translator):
            return translator
        tables: dict[str, Any] = {name: Lookup(folder / name) for name in _LEXICON_TABLES}
        return replace(translator, lexicon=Lexicon(**tables))

    def texts(self) -> Texts | None:
        if not self.has_texts:
            return None
        return Texts(self.folder, self.index.size, has_fields=bool(self.field_names))

    def split(self, name: str) -> Split:
        raise InputError("this is a bundle, which holds no queries. Give --query or --queries.")


class _StoredWeights(Mapping[str, float]):
    """Names are cut after their first ~, so that all the pairs of a source term are one record."""

    def __init__(self, stem: Path) -> None:
        self._rows = Lookup(stem)
        self._row = functools.lru_cache(_CACHED_ROWS)(lambda head: self._rows.get(head, {}))

    @staticmethod
    def save(stem: Path, weights: Mapping[str, float]) -> None:
        rows: dict[str, dict[str, float]] = defaultdict(dict)
        for name, weight in weights.items():
            head, sign, tail = name.partition("~")
            rows[head + sign][tail] = weight
        save_lookup(stem, rows)

    def get(self, name: str, default: Any = None) -> Any:
        head, sign, tail = name.partition("~")
        return self._row(head + sign).get(tail, default)

    def __getitem__(self, name: str) -> float:
        if (weight := self.get(name)) is None:
            raise KeyError(name)
        return weight

    def __iter__(self) -> Iterator[str]:
        return (head + tail for head in self._rows for tail in self._row(head))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Language(NamedTuple):
    """What a bundle is to hold for one query language."""

    model: Model
    translator: Path  # a folder, which does not exist for an outside translator alone
    setting: str
    plf_probabilities: bool = False
    may_store: Callable[[str], bool] | None = None  # the terms whose neighbours are kept
    is_fitted: bool = False  # its mixture was made for the bundle's very documents


class Documents(NamedTuple):
    """Where a bundle's documents come from."""

    index_folder: Path
    corpus: Path | None = None  # has their texts and fields
    texts_from: Bundle | None = None  # has those otherwise
    is_indexed: bool = True  # or else `corpus` is indexed anew, with that index's settings


def save_bundle(
    out: Path,
    languages: Sequence[Language],
    documents: Documents,
    *,
    with_index: bool = True,
    drop_self_matches: bool = False,
) -> None:
    corpus, texts_from = documents.corpus, documents.texts_from
    with whole_folder(out, kind=KIND, version=VERSION) as (folder, manifest):
        scorings = [language.model.scoring for language in languages]
        # Fitting a mixture to the corpus needs the postings, even if they do not stay.
        _save_index(folder / "index", documents, scorings, with_postings=with_index or bool(corpus))
        index = Index(folder / "index") if corpus else None
        described = {}
        for language in languages:
            code = language.model.query_analyser.language
            home = folder / _LANGUAGES / code if len(languages) > 1 else folder
            described[code] = _save_language(home, language, index)
        manifest |= {_LANGUAGES: described} if len(languages) > 1 else described[code]
        fields = texts_from.field_names if texts_from else []
        if corpus:
            fields = save_texts(folder, corpus)
        elif texts_from and texts_from.has_texts:
            for name in TEXT_FILES if fields else TEXT_FILES[:2]:
                shutil.copyfile(texts_from.folder / name, folder / name)
        if not with_index:
            _remove_documents(folder)
        manifest |= {
            "has_index": with_index,
            "has_texts": (folder / TEXT_FILES[0]).exists(),
            "fields": fields,
            "drop_self_matches": drop_self_matches,
            CHECKSUMS: checksums(folder),
        }


def _remove_documents(folder: Path) -> None:
    """An engine has them. Its queries need only the index's words, and the fields' names."""
    postings = [path for path in (folder / "index").iterdir() if path.name not in _VOCABULARY_FILES]
    for path in [*postings, *(folder / name for name in TEXT_FILES)]:
        path.unlink(missing_ok=True)


def _save_language(home: Path, language: Language, index: Index | None) -> dict[str, Any]:
    """A mixture is fitted to `index`. Returns what the manifest says of the language."""
    home.mkdir(parents=True, exist_ok=True)
    _save_model(home, language.model)
    _save_translator(folder := home / "translator", language.translator)
    stem, may_store = folder / "neighbours", language.may_store
    if may_store and stem.with_suffix(".sums").exists():
        save_lookup(stem, {key: near for key, near in Lookup(stem).items() if may_store(key)})
    if index and not language.is_fitted and kind_of(folder) == MIXTURE:
        save_vocabulary(folder, index)
    return {
        "setting": language.setting,
        "query_analyser": language.model.query_analyser.settings(),
        "has_translator": folder.exists(),
        "plf_probabilities": language.plf_probabilities,
    }


def _save_index(
    folder: Path, documents: Documents, scorings: Sequence[Scoring], *, with_postings: bool
) -> None:
    """It has the first scoring. Each field's own values stay only if another scoring needs them."""
    keeps_fields = len({scoring.field_weights for scoring in scorings}) > 1

    def unused(_folder: object, names: Iterable[str]) -> list[str]:
        if not with_postings:
            return [name for name in names if name not in _VOCABULARY_FILES]
        for_tuning = (name for name in names if name.startswith("by_document"))
        return [*for_tuning, *(n for n in names if n.endswith(FIELDS) and not keeps_fields)]

    index = Index(documents.index_folder)
    if documents.is_indexed or not documents.corpus:
        shutil.copytree(documents.index_folder, folder, ignore=unused)
        if with_postings:
            index.scored_by(scorings[0]).save_scoring(folder)
        return
    build_index(documents.corpus, folder, index.analyser, index.bm25, scorings[0])
    for name in set(unused(folder, [path.name for path in folder.iterdir()])):
        (folder / name).unlink()


def _save_model(folder: Path, model: Model) -> None:
    weights = {n: w for n, w in model.weights.values.items() if w or not n.startswith(PAIR)}
    _StoredWeights.save(folder / "weights", weights)
    kept = ("posterior", "importance", "log_scale", "idf_power", "grown", "glossary", "redecode")
    values = {name: getattr(model, name) for name in kept} | model.scoring._asdict()
    save_values(folder / "model.json", values | {"vectors": model.weights.vectors})


def _save_translator(folder: Path, source: Path) -> None:
    if kind_of(source) == MIXTURE or (source / f"{_LEXICON_TABLES[0]}.sums").exists():
        shutil.copytree(source, folder)
    elif isinstance(translator := load_translator(source), Translator):
        # Its lexicon moves from JSON, which would be parsed whole at each start, into lookups.
        replace(translator, lexicon=Lexicon({}, {}, {})).save(folder)
        for name in _LEXICON_TABLES:
            save_lookup(folder / name, getattr(translator.lexicon, name))
