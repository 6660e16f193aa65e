"""The links in a forest: which word of the query each of its words translates, and their scores.

Tuning needs each word pair as a feature of the forest (see `tuning.pairs`). To search, a pair is
only a score, which is worked out once and added to its edge.
"""

from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.candidates.features import pair_name
from mlcl_plugins.clir.candidates.weights import read_weights
from mlcl_plugins.clir.forest.packed import EMPTY_WORD, UNALIGNED, Forest, Names
from mlcl_plugins.clir.forest.programme import edge_scores
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.clir.tuning.pairs import MAX_COOCCURRENCES, target_terms
from mlcl_plugins.files.errors import InputError

# A linker is full after this many words of queries, or this many that led to no document. The
# first are a language's words, which recur; of the second there is no end.
_MAX_WORDS, _MAX_FRUITLESS_WORDS = 30_000, 3000


class Target(NamedTuple):
    """Text in the documents' language."""

    terms: list[str]
    known: tuple[int, ...]  # the terms that the index has, in its numbering
    unseen: tuple[str, ...]  # the words that it lacks

    @classmethod
    def of(cls, text: str, index: Index) -> "Target":
        terms = target_terms(text, index.analyser)
        known = tuple(index.terms[term] for term in terms if term in index.terms)
        lacking = {term for term in terms if term not in index.terms}
        words = index.analyser.words(text) if lacking else []
        return cls(terms, known, tuple(w for w in words if index.analyser.term(w) in lacking))


class Link(NamedTuple):
    """A word of the query, and one word that may translate it."""

    source: str  # empty where the translator does not say
    target: Target
    score: float = 0.0  # of their pair features


class Linker:
    """For forests that use `names`. It remembers every word, and serves one thread at a time."""

    def __init__(self, model: Model, index: Index, names: Names) -> None:
        self.names, self._model, self._index = names, model, index
        self._links: dict[int, Link] = {}
        self._source_terms: dict[int, list[str]] = {}
        self._targets: dict[int, Target] = {}
        self._met: set[int] = set()
        self._fruitful: set[int] = set()
        self._weights = np.zeros(0)

    @property
    def is_full(self) -> bool:
        met = len(self._met)
        return met > _MAX_WORDS or met - len(self._fruitful) > _MAX_FRUITLESS_WORDS

    def links(self, forest: Forest) -> tuple[np.ndarray, list[Link]]:
        """The edge and the link of each word in the forest."""
        (places,) = (forest.symbols >= 0).nonzero()
        keys = (forest.sources[places].astype(np.int64) << 32) | forest.symbols[places]
        known = self._links.get
        return _edges(forest, places), [known(key) or self._add(key) for key in keys.tolist()]

    def feature_scores(self, forest: Forest) -> np.ndarray:
        """(edges,) w · h over the features that the forest holds."""
        self._weights = self._model.weights.extended(self._weights, self.names)
        return edge_scores(forest, self._weights)

    def unaligned_scores(self, forest: Forest, sentence: str) -> np.ndarray:
        """(edges,) for the words without an alignment, which pair with their whole sentence."""
        (places,) = ((forest.symbols > EMPTY_WORD) & (forest.sources == UNALIGNED)).nonzero()
        if not len(places):
            return np.zeros(forest.num_edges)
        words, which = np.unique(forest.symbols[places], return_inverse=True)
        context = self._terms(sentence)
        if len(context) * len(words) > MAX_COOCCURRENCES:
            context = []
        scores = [self._pair_score(context, self._target(word).terms) for word in words.tolist()]
        return np.bincount(_edges(forest, places), np.array(scores)[which], forest.num_edges)

    def translator_scores(self, forest: Forest) -> np.ndarray:
        """(edges,) an outside translator's total, if the model knows none of its features."""
        features, tuned = self.names.features.strings, self._model.weights.values
        if not len(forest.feature_ids) or any(features[n] in tuned for n in forest.feature_ids):
            return np.zeros(forest.num_edges)
        own = read_weights([])
        if forest.num_edges > 1 and not any(features[n] in own.values for n in forest.feature_ids):
            raise InputError(
                "these candidates have no total score, and the model has no weight for their "
                "features. Tune on this translator's output, or give a list with scores."
            )
        return edge_scores(forest, own.array(features))

    def _add(self, key: int) -> Link:
        number, word = key >> 32, key & 0xFFFFFFFF
        source = "" if number == UNALIGNED else self.names.words.strings[number]
        if number not in self._source_terms:
            self._source_terms[number] = self._terms(source)
        target = self._target(word)
        score = self._pair_score(self._source_terms[number], target.terms or [""])
        self._met.add(typed := word if number == UNALIGNED else number)
        if target.known:
            self._fruitful.add(typed)
        self._links[key] = Link(source, target, score)
        return self._links[key]

    def _target(self, word: int) -> Target:
        if word not in self._targets:
            self._targets[word] = Target.of(self.names.words.strings[word], self._index)
        return self._targets[word]

    def _terms(self, source: str) -> list[str]:
        return list(dict.fromkeys(self._model.query_analyser.terms(source)))

    def _pair_score(self, sources: list[str], targets: list[str]) -> float:
        weight, total = self._model.weights.values.get, 0.0
        for target in targets:
            for source in sources:
                total += weight(pair_name(source, target), 0.0) / len(sources)
        return total


def _edges(forest: Forest, places: np.ndarray) -> np.ndarray:
    return forest.symbol_start.searchsorted(places, "right") - 1
