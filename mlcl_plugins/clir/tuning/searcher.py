"""Where the forests of a search come from: prepared data, a file, or the embedded translator."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from mlcl_plugins.clir.candidates.lists import TOTAL, Reading, text_list
from mlcl_plugins.clir.candidates.reading import read_all_candidates
from mlcl_plugins.clir.forest.packed import Forest, by_query
from mlcl_plugins.clir.search.index import ABSENT, Query
from mlcl_plugins.clir.translators.embedded import Decoder, Translator
from mlcl_plugins.clir.tuning.data import PreparedData, Split
from mlcl_plugins.clir.tuning.model import Featuriser, Model, Rescorer
from mlcl_plugins.files.errors import warn
from mlcl_plugins.files.reading import PathLike

Results = Iterator[tuple[str, list[tuple[str, float]]]]  # query id; document ids and scores
NamedQueries = Iterator[tuple[str, Query]]


class Searcher:
    """One model on one collection. Methods that take `ids` and `sentences` take one id for each
    sentence, and join the translations of adjacent sentences with the same id."""

    def __init__(self, data: PreparedData, model: Model, max_terms: int | None = None) -> None:
        self.data, self.model = data, model
        self._max_terms = max_terms

    def rescore(self, split: Split) -> NamedQueries:
        rescorer = Rescorer(self.model, self.data.index, self.data.names)
        forests = split.queries(grown=bool(self.model.grown))
        return zip(split.ids, rescorer.queries(forests, self._max_terms), strict=True)

    def redecode(self, ids: Sequence[str], sentences: Sequence[str]) -> NamedQueries:
        """Translate afresh, under the model's weights."""
        if not self.data.has_translator:
            warn(
                f"{self.data.folder} has no embedded translator, so the words are searched as "
                "they are, with any that the model has grown. Give translations with --candidates."
            )
            return self.from_texts(ids, sentences, sentences)
        return self._queries(ids, sentences, map(self._decoder.lattice, sentences))

    def from_file(
        self,
        ids: Sequence[str],
        sentences: Sequence[str],
        path: PathLike,
        *,
        format: str | None = None,
        origin: PathLike = "the list of sentences",
    ) -> NamedQueries:
        weights = self.model.weights
        reading = Reading(
            self._featuriser.names,
            keep_total=TOTAL in weights.values,
            plf_probabilities=self.data.plf_probabilities,
            sources=sentences,
            query_ids=ids,
        )
        self._featuriser.names.vectors.update(weights.vectors)
        forests = read_all_candidates(path, reading, format, ids_path=origin)
        return self._queries(ids, sentences, self._checked(forests, path))

    def from_texts(
        self, ids: Sequence[str], sentences: Sequence[str], texts: Sequence[str]
    ) -> NamedQueries:
        """With one given translation of each sentence."""
        forests = (
            text_list([(text, {})], "a translation", self._featuriser.names) for text in texts
        )
        return self._queries(ids, sentences, forests)

    def results(self, queries: NamedQueries, depth: int, *, real_ids: bool = True) -> Results:
        index, drop = self.data.index, real_ids and self.data.drop_self_matches
        for key, query in queries:
            itself = index.find([key])[0] if drop else ABSENT
            documents, scores = index.search(query, depth, without=itself)
            yield key, list(zip(index.ids(documents), scores.tolist(), strict=True))

    def _checked(self, forests: Iterable[Forest], path: PathLike) -> Iterator[Forest]:
        known, unscored = len(self.model.weights.values), False  # the model's features come first
        for forest in forests:
            features = forest.feature_ids
            if not unscored and forest.num_edges > 1 and len(features) and features.min() >= known:
                unscored = True
                warn(
                    f"{path}: the model has no weight for these candidates' scores, so it ignores "
                    "them. Tune on this translator's output, or give one translation a sentence."
                )
            yield forest

    @functools.cached_property
    def _featuriser(self) -> Featuriser:
        return Featuriser(self.model)

    @functools.cached_property
    def _rescorer(self) -> Rescorer:
        return Rescorer(self.model, self.data.index, self._featuriser.names)

    @functools.cached_property
    def _decoder(self) -> Decoder:
        translator = Translator.load(self.data.folder / "translator")
        return Decoder(translator, self._featuriser.names, self.model.weights.values)

    def _queries(
        self, ids: Sequence[str], sentences: Sequence[str], forests: Iterable[Forest]
    ) -> NamedQueries:
        grouped = (
            self._featuriser.query(texts, own)
            for _, texts, own in by_query(ids, sentences, forests)
        )
        return zip(
            dict.fromkeys(ids), self._rescorer.queries(grouped, self._max_terms), strict=True
        )
