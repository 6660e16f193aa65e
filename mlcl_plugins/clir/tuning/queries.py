"""From forests to weighted queries, a batch at a time."""

import itertools
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.forest.packed import UNALIGNED, Forest, Vocabulary, concatenate, starts
from mlcl_plugins.clir.forest.programme import Inference, infer
from mlcl_plugins.clir.search.index import ABSENT, Index, Postings, Query, Ranking
from mlcl_plugins.clir.search.measures import MEASURES
from mlcl_plugins.clir.search.scoring import PLAIN, Scoring
from mlcl_plugins.clir.tuning.pairs import target_terms

MAX_TERMS = 100

_NEGLIGIBLE = 0.003  # of the query's strongest term


@dataclass(frozen=True)
class Judgements:
    """One query's judgements, in the index's numbering."""

    relevant: np.ndarray  # the best grades first
    grades: np.ndarray
    all_grades: np.ndarray  # with those of documents that the corpus lacks
    itself: int = ABSENT  # a document that must not be retrieved
    weighted: tuple[np.ndarray, np.ndarray] | None = None  # documents, and the loss's targets

    @classmethod
    def of(cls, grades: Mapping[str, int], index: Index, itself: str | None = None) -> "Judgements":
        ids = sorted((key for key in grades if grades[key] >= 1), key=lambda key: -grades[key])
        found = index.find([*ids, itself or ""])
        documents, values = found[:-1], np.array([grades[key] for key in ids], np.int64)
        keep = (documents != ABSENT) & (documents != found[-1])
        return cls(documents[keep], values[keep], values, int(found[-1]))

    def rivals(self, index: Index, query: Query, count: int, good: np.ndarray) -> np.ndarray:
        """The best-ranked documents that are not among the `good` ones."""
        top = index.search(query, count + len(good), without=self.itself).documents
        return top[(top[:, None] != good).all(axis=1)][:count]

    def with_weights(self, weights: Mapping[str, float], index: Index) -> "Judgements":
        ids = sorted(weights, key=lambda key: -weights[key])
        documents, values = index.find(ids), np.array([weights[key] for key in ids], float)
        keep = (documents != ABSENT) & (documents != self.itself)
        return replace(self, weighted=(documents[keep], values[keep]))

    @property
    def wanted(self) -> np.ndarray:
        """The documents that the listwise loss promotes, the best first."""
        return self.weighted[0] if self.weighted else self.relevant

    def measure(self, ranking: Ranking) -> dict[str, float]:
        found = np.zeros(len(ranking.documents), np.int64)
        ranks, places = np.nonzero(ranking.documents[:, None] == self.relevant)
        found[ranks] = self.grades[places]
        return {name: measure(found, self.all_grades) for name, measure in MEASURES.items()}


class Matches(NamedTuple):
    """Each slot's term in each listed document that has it."""

    listed: np.ndarray  # places in the queries' lists of documents, joined
    slots: np.ndarray
    postings: np.ndarray  # places in the index's postings by document


@dataclass(frozen=True)
class Batch:
    """Several queries' forests, joined. A slot is one distinct index term of one query."""

    index: Index
    forest: Forest
    goals: np.ndarray
    edge_start: np.ndarray  # (queries + 1,)
    slot_start: np.ndarray  # (queries + 1,)
    terms: np.ndarray  # (slots,)
    use_edges: np.ndarray  # with `use_slots`: which edge emits which slot's term
    use_slots: np.ndarray
    use_sources: np.ndarray  # and for which source word, or UNALIGNED

    def __len__(self) -> int:
        return len(self.slot_start) - 1

    def infer(self, scores: np.ndarray, *, viterbi: bool) -> Inference:
        return infer(self.forest, scores, self.goals, viterbi=viterbi)

    def term_counts(self, edge_counts: np.ndarray) -> np.ndarray:
        return np.bincount(self.use_slots, edge_counts[self.use_edges], len(self.terms))

    def edge_shares(self, slot_values: np.ndarray) -> np.ndarray:
        """Each edge's sum of the values of its terms: the transpose of `term_counts`."""
        shares = np.bincount(self.use_edges, slot_values[self.use_slots], self.forest.num_edges)
        return shares.astype(np.float64, copy=False)

    def groups(self, edge_counts: np.ndarray) -> np.ndarray:
        """(slots,) one number for the terms of a query that come most from one source word."""
        keys = self.use_slots << 32 | (self.use_sources - UNALIGNED)
        pairs, which = np.unique(keys, return_inverse=True)
        rising = pairs[np.argsort(np.bincount(which, edge_counts[self.use_edges]), kind="stable")]
        sources = np.zeros(len(self.terms), np.int64)
        sources[rising >> 32] = rising & 0xFFFFFFFF  # the last one stays
        alone = ~np.arange(len(sources))
        queries = np.repeat(np.arange(len(self)), np.diff(self.slot_start))
        return np.unique(np.where(sources, queries << 32 | sources, alone), return_inverse=True)[1]

    def queries(
        self,
        slot_weights: np.ndarray,
        max_terms: int | None = None,
        groups: np.ndarray | None = None,
        scoring: Scoring = PLAIN,
    ) -> list[Query]:
        """With `max_terms`, prune to the terms with the highest weight times idf."""
        strengths = slot_weights * self.index.idf[self.terms]
        queries = []
        for begin, end in itertools.pairwise(self.slot_start.tolist()):
            kept = begin + strongest_first(strengths[begin:end], max_terms)
            own = None if groups is None else groups[kept]
            weights = slot_weights[kept].astype(np.float64)
            queries.append(Query(self.terms[kept], weights, own, scoring.tie_breaker))
        return queries

    def weighted_queries(
        self, scores: np.ndarray, factors: np.ndarray, scoring: Scoring, *, posterior: bool
    ) -> list[Query]:
        """The terms' counts, expected or in the best translation, times their slots' factors."""
        edge_counts = self.infer(scores, viterbi=not posterior).counts
        groups = self.groups(edge_counts)
        with np.errstate(invalid="ignore"):  # training that has diverged says so itself
            counts = self.term_counts(edge_counts)
            weights = scoring.term_weights(counts, group_total(groups)) * factors
        return self.queries(weights, MAX_TERMS if posterior else None, groups, scoring)

    def matches(self, documents: Sequence[np.ndarray]) -> Matches:
        """`documents` holds a list for each query."""
        return Matches._make(
            _match(
                self.index.by_document,
                starts([len(listed) for listed in documents]),
                np.concatenate(documents).astype(np.int64),
                self.slot_start,
                self.terms,
                len(self.index.terms),
            )
        )


def group_total(groups: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For `Scoring.term_weights`. The groups' numbers start at 0."""
    return lambda values: np.bincount(groups, values)[groups]


def strongest_first(strengths: np.ndarray, max_terms: int | None) -> np.ndarray:
    """The places of the terms that a query keeps. A strength is weight times idf."""
    bar = _NEGLIGIBLE * strengths.max(initial=0) if max_terms else 0
    return np.argsort(-strengths, kind="stable")[: (strengths > bar).sum()][:max_terms]


class Batcher:
    """Knows the index terms of each word, also as the vocabulary grows."""

    def __init__(self, index: Index, words: Vocabulary) -> None:
        self._index, self._words = index, words
        self._start, self._terms = array("q", [0]), array("i")

    def terms(self) -> np.ndarray:
        """The terms of all the words, in the words' order."""
        known = self._index.terms
        for word in self._words.strings[len(self._start) - 1 :]:
            terms = target_terms(word, self._index.analyser)
            self._terms.extend(known[term] for term in terms if term in known)
            self._start.append(len(self._terms))
        return np.array(self._terms, np.int32)

    def batch(self, queries: Sequence[Sequence[Forest]]) -> Batch:
        """Each query has one or more forests, whose translations are joined."""
        forest, goals = concatenate([forest for query in queries for forest in query])
        last_goals = goals[starts([len(query) for query in queries])[1:] - 1]
        terms, size = self.terms(), len(self._index.terms)
        last_edges = forest.edge_start[last_goals + 1]
        slots = _find_slots(forest, last_edges, np.array(self._start), terms, size)
        return Batch(self._index, forest, goals, np.append(0, last_edges), *slots)


@compiled()
def _find_slots(
    forest: Forest, last_edges: np.ndarray, start: np.ndarray, terms: np.ndarray, num_terms: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    symbol_start, symbols = forest.symbol_start, forest.symbols
    size = 0
    for symbol in symbols:
        if symbol >= 0:
            size += start[symbol + 1] - start[symbol]
    use_edges, use_slots = np.empty(size, np.int64), np.empty(size, np.int64)
    use_sources = np.empty(size, np.int64)
    slot_terms = np.empty(size, np.int32)
    slot_start = np.zeros(len(last_edges) + 1, np.int64)
    slot_of = np.full(num_terms, -1, np.int32)
    uses = slots = first_edge = 0
    for query in range(len(last_edges)):
        for edge in range(first_edge, last_edges[query]):
            for at in range(symbol_start[edge], symbol_start[edge + 1]):
                if symbols[at] < 0:
                    continue
                for k in range(start[symbols[at]], start[symbols[at] + 1]):
                    if slot_of[terms[k]] < slot_start[query]:
                        slot_of[terms[k]], slot_terms[slots] = slots, terms[k]
                        slots += 1
                    use_edges[uses], use_slots[uses] = edge, slot_of[terms[k]]
                    use_sources[uses] = forest.sources[at]
                    uses += 1
        slot_start[query + 1], first_edge = slots, last_edges[query]
    return slot_start, slot_terms[:slots], use_edges, use_slots, use_sources


@compiled()
def _match(
    by_document: Postings,
    list_start: np.ndarray,
    documents: np.ndarray,
    slot_start: np.ndarray,
    terms: np.ndarray,
    num_terms: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    start, columns, _ = by_document
    size = (start[documents + 1] - start[documents]).sum()
    listed, slots, found = (
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
    )
    slot_of = np.full(num_terms, -1, np.int32)
    count = 0
    for query in range(len(list_start) - 1):
        for slot in range(slot_start[query], slot_start[query + 1]):
            slot_of[terms[slot]] = slot
        for place in range(list_start[query], list_start[query + 1]):
            for at in range(start[documents[place]], start[documents[place] + 1]):
                listed[count], slots[count], found[count] = place, slot_of[columns[at]], at
                count += slots[count] >= slot_start[query]
    return listed[:count], slots[:count], found[:count]
