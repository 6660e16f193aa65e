"""One typed query at a time: its weighted terms, and the word that each of them translates.

The weights are those of `tuning.searcher`. Tuning needs each word pair as a feature of the forest;
here a pair is only a score, worked out once and added to its edge.
"""

import gc
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.candidates.features import pair_name
from mlcl_plugins.clir.candidates.lists import text_list
from mlcl_plugins.clir.forest.packed import UNALIGNED, Forest, Names, concatenate
from mlcl_plugins.clir.forest.programme import edge_scores, infer
from mlcl_plugins.clir.search.engines import Words, rounded, surface_words
from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.clir.translators.embedded import Decoder, Translator
from mlcl_plugins.clir.translators.glossary import Rule
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.clir.translators.mixture.decoder import MixtureDecoder
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.glossary_filter import GlossaryFilter
from mlcl_plugins.clir.tuning.growth import GrownLattices
from mlcl_plugins.clir.tuning.model import Model, Rescorer
from mlcl_plugins.clir.tuning.pairs import target_terms
from mlcl_plugins.clir.tuning.queries import MAX_TERMS, strongest_first
from mlcl_plugins.clir.tuning.searcher import unsupplied
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.text.analyser import split_sentences

# All that was worked out is forgotten after this many words of queries, or this many that led to
# no document. The first are a language's words, which recur; of the second there is no end.
_REMEMBERED_WORDS, _REMEMBERED_FRUITLESS = 30_000, 3000
_LEAST_UNSEEN_COUNT = 0.1


class Link(NamedTuple):
    """A word of the query, and one word that may translate it."""

    source: str  # empty where the translator does not say
    score: float  # of their pair features
    terms: tuple[int, ...]
    unseen: tuple[str, ...]  # its words that the index lacks


class _Target(NamedTuple):
    terms: list[str]
    known: tuple[int, ...]
    unseen: tuple[str, ...]

    @classmethod
    def of(cls, text: str, terms: list[str], index: Index) -> "_Target":
        known = tuple(index.terms[term] for term in terms if term in index.terms)
        lacking = {term for term in terms if term not in index.terms}
        words = index.analyser.words(text) if lacking else []
        return cls(terms, known, tuple(w for w in words if index.analyser.term(w) in lacking))


class Contribution(NamedTuple):
    """What a word of the query adds to the weight of a word of the documents."""

    source: str
    word: str
    weight: float


@dataclass(frozen=True)
class Translation:
    index: Index
    query: Query
    uses: list[tuple[Link, float]] = field(default_factory=list)  # and their expected counts
    unseen_weight: Callable[[float], float] = float  # of a word that the index lacks, by its count
    max_terms: int | None = None

    def words(self) -> Words:
        """The query's words, strongest first, and then those that only another index may have."""
        counts: dict[str, float] = defaultdict(float)
        for link, count in self.uses:
            for word in link.unseen:
                counts[word] += count
        known = surface_words(self.query, self.index)
        unseen = [
            (word, rounded(self.unseen_weight(count)))
            for word, count in sorted(counts.items(), key=lambda item: -item[1])
            if count >= _LEAST_UNSEEN_COUNT
        ]
        return known + unseen[: self.max_terms and max(self.max_terms - len(known), 0)]

    def shares(self, words: Words) -> Iterator[Contribution]:
        """Each word's weight, divided among its sources."""
        counts: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for link, count in self.uses:
            for word in (*(self.index.surfaces[term] for term in link.terms), *link.unseen):
                counts[word][link.source] += count
        for word, weight in words:
            sources = counts[word] or {"": 1.0}
            total = sum(sources.values())
            for source, count in sources.items():
                yield Contribution(source, word, weight * count / total)


class QueryTranslator:
    """Safe to share between threads, and its memory is bounded."""

    def __init__(
        self,
        model: Model,
        translator: Mixture | Translator | None,
        index: Index,
        max_terms: int | None = None,
    ) -> None:
        self._model, self._translator, self._index = model, translator, index
        self._max_terms, self._grown = max_terms, model.grown_lexicon()
        self._rescorer = Rescorer(model, index, Names())
        analysers = model.query_analyser, model.document_analyser
        self._ruler = GlossaryFilter(model.glossary, *analysers) if model.glossary else None
        self._lock = threading.Lock()
        self._memory = _Memory(model, translator, self._grown, index)

    def translate(self, text: str, translation: str | None = None) -> Translation:
        """`translation` is an outside translator's."""
        self._memory.look_up(text, translation)  # outside the lock, as it may need the encoder
        with self._lock:
            uses, pinned = self._uses(text, translation)
            self._forget()
        counts: dict[int, float] = defaultdict(float)
        for link, count in uses:
            for term in link.terms:
                counts[term] += count
        terms = np.fromiter(counts, np.int32, len(counts))
        powered = np.fromiter(counts.values(), float, len(counts)) ** self._model.count_power
        weights = powered * self._rescorer.factors[terms]
        limit = self._max_terms or (MAX_TERMS if self._model.posterior else None)
        kept = strongest_first(weights * self._index.idf[terms], limit)
        query = Query(terms[kept], weights[kept])
        if pinned:
            query = self._rescorer.with_pins(query, pinned, self._max_terms)
            for rule in pinned:
                target = _Target.of(
                    rule.target, self._index.analyser.terms(rule.target), self._index
                )
                uses.append((Link(rule.source, 0.0, target.known, target.unseen), 1.0))
        return Translation(self._index, query, uses, self._unseen_weight, self._max_terms)

    def warm_up(self) -> None:
        self.translate("0")
        if isinstance(self._translator, Mixture) and self._translator.neighbours:
            try:
                self._translator.neighbours.encode("word")
            except InputError as error:
                warn(f"queries with a word that no source knows will fail: {error}")

    def untranslated(self, text: str) -> list[str]:
        analyser = self._model.query_analyser
        self._memory.look_up(text, None)
        with self._lock:
            decoder, grown = self._memory.decoder, self._memory.alternatives
            lost = decoder.untranslated(text) if decoder else analyser.words(text)
        lost = unsupplied(lost, text, analyser, self._ruler, self._index)
        return [word for word in lost if not (grown and grown.knows(word))]

    def _unseen_weight(self, count: float) -> float:
        return count**self._model.count_power * self._rescorer.rarest_factor

    def _uses(
        self, text: str, translation: str | None
    ) -> tuple[list[tuple[Link, float]], list[Rule]]:
        memory = self._memory
        pinned: list[Rule] = []
        forest, goals = concatenate(memory.forests(text, translation))
        edges, links = memory.links_of(forest)
        scores = memory.scores(forest)
        scores += np.bincount(edges, [link.score for link in links], len(scores))
        if translation is not None:
            scores += memory.unaligned_scores(forest, text)
        if self._ruler:
            (ruled,), penalties, pinned = self._ruler.apply(text, [forest], memory.names)
            if ruled is not forest:
                forest, scores, (edges, links) = ruled, scores + penalties, memory.links_of(ruled)
        counts = infer(forest, scores, goals, viterbi=not self._model.posterior).counts
        return [use for use in zip(links, counts[edges].tolist(), strict=True) if use[1]], pinned

    def _forget(self) -> None:
        if self._memory.is_full:
            self._memory = _Memory(self._model, self._translator, self._grown, self._index)
            gc.collect()  # a decoder and its caches refer to each other


class _Memory:
    """The decoder, and all else that grows with each new word."""

    def __init__(
        self,
        model: Model,
        translator: Mixture | Translator | None,
        grown: Lexicon | None,
        index: Index,
    ) -> None:
        self._model, self._index = model, index
        self.names = Names()
        self.decoder: MixtureDecoder | Decoder | None = None
        if isinstance(translator, Mixture):
            self.decoder = MixtureDecoder(translator, self.names)
        elif translator:
            self.decoder = Decoder(translator, self.names, model.weights.values)
        self.alternatives = grown and GrownLattices(grown, model.query_analyser, self.names)
        self._links: dict[int, Link] = {}
        self._sources: dict[int, list[str]] = {}  # their terms
        self._targets: dict[int, _Target] = {}
        self._met: set[int] = set()
        self._fruitful: set[int] = set()
        self._weights = np.zeros(0)

    @property
    def is_full(self) -> bool:
        met = len(self._met)
        return met > _REMEMBERED_WORDS or met - len(self._fruitful) > _REMEMBERED_FRUITLESS

    def look_up(self, text: str, translation: str | None) -> None:
        """Fill a mixture's caches with the text's words. Only this is safe in several threads."""
        decoder = self.decoder
        if isinstance(decoder, MixtureDecoder) and (translation is None or decoder.mixture.outside):
            decoder.span_finder.spans(text)

    def forests(self, text: str, translation: str | None) -> list[Forest]:
        decoder = self.decoder
        if translation is None and decoder:
            forests = list(map(decoder.lattice, split_sentences(text)))
        elif translation is None:
            forests = [text_list([(text, {})], "a query", self.names)]
        elif isinstance(decoder, MixtureDecoder) and decoder.mixture.outside:
            forests = [decoder.with_outside(text, Counter(translation.split()))]
        else:
            forests = [text_list([(translation, {})], "a translation", self.names)]
        return [*forests, self.alternatives.forest(text)] if self.alternatives else forests

    def scores(self, forest: Forest) -> np.ndarray:
        self._weights = self._model.weights.extended(self._weights, self.names)
        return edge_scores(forest, self._weights)

    def links_of(self, forest: Forest) -> tuple[np.ndarray, list[Link]]:
        """The edge and the link of each word in the forest."""
        places = np.flatnonzero(forest.symbols >= 0)
        keys = (forest.sources[places].astype(np.int64) << 32) | forest.symbols[places]
        known = self._links.get
        return _edges(forest, places), [known(key) or self._add(key) for key in keys.tolist()]

    def unaligned_scores(self, forest: Forest, text: str) -> np.ndarray:
        """For each edge. A word without an alignment pairs with the whole query."""
        places = np.flatnonzero((forest.symbols > 0) & (forest.sources == UNALIGNED))
        context = self._source_terms(text)
        targets = map(self._target, forest.symbols[places].tolist())
        scores = [self._pair_score(context, target.terms) for target in targets]
        return np.bincount(_edges(forest, places), scores, forest.num_edges)

    def _add(self, key: int) -> Link:
        number, word = key >> 32, key & 0xFFFFFFFF
        source = "" if number == UNALIGNED else self.names.words.strings[number]
        if number not in self._sources:
            self._sources[number] = self._source_terms(source)
        target = self._target(word)
        score = self._pair_score(self._sources[number], target.terms or [""])
        self._met.add(typed := word if number == UNALIGNED else number)
        if target.known:
            self._fruitful.add(typed)
        self._links[key] = Link(source, score, target.known, target.unseen)
        return self._links[key]

    def _target(self, word: int) -> _Target:
        if word not in self._targets:
            text = self.names.words.strings[word]
            terms = target_terms(text, self._index.analyser)
            self._targets[word] = _Target.of(text, terms, self._index)
        return self._targets[word]

    def _source_terms(self, text: str) -> list[str]:
        return list(dict.fromkeys(self._model.query_analyser.terms(text)))

    def _pair_score(self, sources: list[str], targets: list[str]) -> float:
        weight, total = self._model.weights.values.get, 0.0
        for target in targets:
            for source in sources:
                total += weight(pair_name(source, target), 0.0) / len(sources)
        return total


def _edges(forest: Forest, places: np.ndarray) -> np.ndarray:
    return forest.symbol_start.searchsorted(places, "right") - 1
