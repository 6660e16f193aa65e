"""Where the forests of a search come from: prepared data, a file, or the embedded translator."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mlcl_plugins.clir.candidates.lists import TOTAL, ReaderContext, text_list
from mlcl_plugins.clir.candidates.reading import read_all_candidates
from mlcl_plugins.clir.forest.packed import Forest, Names, by_query
from mlcl_plugins.clir.search.index import ABSENT, Index, Query
from mlcl_plugins.clir.translators.embedded import Decoder, Translator
from mlcl_plugins.clir.translators.mixture.decoder import MixtureDecoder
from mlcl_plugins.clir.translators.mixture.outside import expected_words
from mlcl_plugins.clir.translators.mixture.stored import CandidateFormat, Mixture
from mlcl_plugins.clir.tuning.data import PreparedData, Split
from mlcl_plugins.clir.tuning.glossary_filter import GlossaryFilter
from mlcl_plugins.clir.tuning.model import Featuriser, Model, Rescorer
from mlcl_plugins.files.errors import warn
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.function_words import function_words

Results = Iterator[tuple[str, list[tuple[str, float]]]]  # query id; document ids and scores
NamedQueries = Iterator[tuple[str, Query]]


def unsupplied(
    lost: list[str], text: str, analyser: Analyser, ruler: GlossaryFilter | None, index: Index
) -> list[str]:
    """Those of a text's `lost` words that say something, and that no rule or document has."""
    ruled = ruler.ruled_words(text) if ruler and lost else set()
    wanting = (word for word in lost if word not in ruled and word not in function_words(analyser))
    return [word for word in wanting if not len(index.query(word).terms)]


class Searcher:
    """One model on one collection. Methods that take `ids` and `sentences` take one id for each
    sentence, and join the translations of adjacent sentences with the same id."""

    def __init__(self, data: PreparedData, model: Model, max_terms: int | None = None) -> None:
        self.data, self.model = data, model
        self._max_terms = max_terms
        analysers = model.query_analyser, model.document_analyser
        self._ruler = GlossaryFilter(model.glossary, *analysers) if model.glossary else None

    def rescore(self, split: Split) -> NamedQueries:
        rescorer = Rescorer(self.model, self.data.index, self.data.names)
        forests = split.queries(grown=bool(self.model.grown))
        queries = self._weigh(rescorer, zip(split.sentences, forests, strict=True))
        return zip(split.ids, queries, strict=True)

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
        outside = self._outside or CandidateFormat(self.model.weights, self.data.plf_probabilities)
        weights, names = outside.weights, Names() if self._outside else self._featuriser.names
        reading = ReaderContext(
            names,
            keep_total=TOTAL in weights.values,
            plf_probabilities=outside.plf_probabilities,
            sources=sentences,
            query_ids=ids,
        )
        names.vectors.update(weights.vectors)
        forests = read_all_candidates(path, reading, format, ids_path=origin)
        if self._outside:
            return self._with_outside(ids, sentences, expected_words(forests, names, weights))
        return self._queries(ids, sentences, self._checked(forests, path))

    def from_texts(
        self, ids: Sequence[str], sentences: Sequence[str], texts: Sequence[str]
    ) -> NamedQueries:
        """With one given translation of each sentence."""
        if self._outside:
            return self._with_outside(ids, sentences, (Counter(text.split()) for text in texts))
        forests = (
            text_list([(text, {})], "a translation", self._featuriser.names) for text in texts
        )
        return self._queries(ids, sentences, forests)

    def untranslated(self, text: str) -> list[str]:
        """The words that no source, grown lexicon or glossary translates, and no document has."""
        analyser, index = self.model.query_analyser, self.data.index
        lost = (
            self._decoder.untranslated(text) if self.data.has_translator else analyser.words(text)
        )
        lost = unsupplied(lost, text, analyser, self._ruler, index)
        return [word for word in lost if not self._featuriser.has_grown(word)]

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
    def _decoder(self) -> Decoder | MixtureDecoder:
        if self.data.is_mixed:
            return self._mixture_decoder
        translator = Translator.load(self.data.folder / "translator")
        return Decoder(translator, self._featuriser.names, self.model.weights.values)

    @functools.cached_property
    def _mixture_decoder(self) -> MixtureDecoder:
        return MixtureDecoder(Mixture.load(self.data.folder / "translator"), self._featuriser.names)

    @property
    def _outside(self) -> CandidateFormat | None:
        """Where outside candidates were one source of a mixture, new ones join it likewise."""
        return self._mixture_decoder.mixture.outside if self.data.is_mixed else None

    def _with_outside(
        self, ids: Sequence[str], sentences: Sequence[str], counts: Iterable[Mapping[str, float]]
    ) -> NamedQueries:
        forests = map(self._mixture_decoder.with_outside, sentences, counts)
        return self._queries(ids, sentences, forests)

    def _queries(
        self, ids: Sequence[str], sentences: Sequence[str], forests: Iterable[Forest]
    ) -> NamedQueries:
        grouped = (
            (texts, self._featuriser.query(texts, own))
            for _, texts, own in by_query(ids, sentences, forests)
        )
        return zip(dict.fromkeys(ids), self._weigh(self._rescorer, grouped), strict=True)

    def _weigh(
        self, rescorer: Rescorer, queries: Iterable[tuple[list[str], list[Forest]]]
    ) -> Iterator[Query]:
        """`queries` yields each one's sentences and forests."""
        if not self._ruler:
            yield from rescorer.queries((forests for _, forests in queries), self._max_terms)
            return
        for sentences, forests in queries:
            ruling = self._ruler.apply(" ".join(sentences), forests, rescorer.names)
            yield rescorer.ruled_query(ruling, self._max_terms)
