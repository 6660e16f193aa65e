"""One folder with all that searching needs: arrays and JSON, and no path outside itself."""

import functools
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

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
from mlcl_plugins.clir.tuning.data import PreparedData, Split
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import MANIFEST, kind_of, read_manifest, whole_folder
from mlcl_plugins.text.analyser import Analyser

KIND, VERSION = "a search bundle", 2

_CACHED_ROWS = 256
_LEXICON_TABLES = ("entries", "frequencies", "deletions")
_VOCABULARY_FILES = (MANIFEST, "terms.json", "by_term.start")  # of an index


class Bundle(PreparedData):
    """Prepared data without its queries, and with a model. Large tables stay on disk."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        about = read_manifest(folder, kind=KIND, version=VERSION, made_by="mlcl clir bundle")
        self.query_analyser = Analyser.from_settings(about["query_analyser"])
        self.sizes, self.hides_rare_words = {}, True
        self.has_translator = about["has_translator"]
        self.is_mixed = kind_of(self.folder / "translator") == MIXTURE
        self.plf_probabilities = about["plf_probabilities"]
        self.drop_self_matches = about["drop_self_matches"]
        self.has_index: bool = about["has_index"]
        self.has_texts: bool = about["has_texts"]
        self.has_checksums = CHECKSUMS in about
        self.setting: str = about["setting"]

    def model(self) -> Model:
        values = load_values(self.folder / "model.json")
        weights = _StoredWeights(self.folder / "weights")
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
        translator = super().translator()
        if not isinstance(translator, Translator):
            return translator
        folder = self.folder / "translator"
        tables: dict[str, Any] = {name: Lookup(folder / name) for name in _LEXICON_TABLES}
        return replace(translator, lexicon=Lexicon(**tables))

    def texts(self) -> Texts | None:
        return Texts(self.folder, self.index.size) if self.has_texts else None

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


def save_bundle(
    out: Path,
    data: PreparedData,
    model: Model,
    *,
    setting: str,
    corpus: Path | None,
    texts_from: Bundle | None,
    with_index: bool,
    may_store: Callable[[str], bool] | None = None,
) -> None:
    """`corpus` replaces the documents of `data`. Otherwise `texts_from` may have their texts.

    `may_store` chooses the terms whose neighbours, which an encoder found, are kept.
    """
    has_texts = with_index and bool(corpus or texts_from)
    with whole_folder(out, kind=KIND, version=VERSION) as (folder, manifest):
        _save_model(folder, model)
        _save_translator(folder / "translator", data)
        stem = folder / "translator" / "neighbours"
        if may_store and stem.with_suffix(".sums").exists():
            save_lookup(stem, {key: near for key, near in Lookup(stem).items() if may_store(key)})
        _save_index(folder / "index", data, corpus, model.scoring, with_postings=with_index)
        if corpus and data.is_mixed:
            save_vocabulary(folder / "translator", Index(folder / "index"))
        if has_texts and corpus:
            save_texts(folder, corpus)
        elif has_texts and texts_from:
            for name in TEXT_FILES:
                shutil.copyfile(texts_from.folder / name, folder / name)
        manifest |= {
            "setting": setting,
            "query_analyser": model.query_analyser.settings(),
            "has_translator": data.has_translator,
            "has_index": with_index,
            "has_texts": has_texts,
            "plf_probabilities": data.plf_probabilities,
            "drop_self_matches": data.drop_self_matches,
            CHECKSUMS: checksums(folder),
        }


def _save_index(
    folder: Path, data: PreparedData, corpus: Path | None, scoring: Scoring, *, with_postings: bool
) -> None:
    def unused(_folder: object, names: Iterable[str]) -> list[str]:
        if with_postings:  # these are only for tuning
            return [n for n in names if n.startswith("by_document") or n.endswith(FIELDS)]
        return [name for name in names if name not in _VOCABULARY_FILES]

    has_postings = not isinstance(data, Bundle) or data.has_index
    if not corpus or (has_postings and data.index.is_of(corpus)):
        shutil.copytree(data.folder / "index", folder, ignore=unused)
        if with_postings:
            data.index.scored_by(scoring).save_scoring(folder)
        return
    build_index(corpus, folder, data.index.analyser, data.index.bm25, scoring)
    for name in unused(folder, [path.name for path in folder.iterdir()]):
        (folder / name).unlink()


def _save_model(folder: Path, model: Model) -> None:
    weights = {n: w for n, w in model.weights.values.items() if w or not n.startswith(PAIR)}
    _StoredWeights.save(folder / "weights", weights)
    kept = ("posterior", "importance", "log_scale", "idf_power", "grown", "glossary", "redecode")
    values = {name: getattr(model, name) for name in kept} | model.scoring._asdict()
    save_values(folder / "model.json", values | {"vectors": model.weights.vectors})


def _save_translator(folder: Path, data: PreparedData) -> None:
    if isinstance(data, Bundle) or data.is_mixed:
        if data.has_translator:
            shutil.copytree(data.folder / "translator", folder)
    elif isinstance(translator := data.translator(), Translator):
        # Its lexicon moves from JSON, which would be parsed whole at each start, into lookups.
        replace(translator, lexicon=Lexicon({}, {}, {})).save(folder)
        for name in _LEXICON_TABLES:
            save_lookup(folder / name, getattr(translator.lexicon, name))
