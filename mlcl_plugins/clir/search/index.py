"""A BM25 index on disk, searched with weighted terms.

bm25(t, d) = idf(t) · tf / (tf + k1 · (1 − b + b · |d| / mean |d|)), with Lucene's
idf(t) = ln(1 + (N − df + ½) / (df + ½)), which is never negative. Each field has its own
lengths and idf, as in Lucene. A posting holds the weighted sum over the fields (see `scoring`).
"""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled, is_interpreting
from mlcl_plugins.clir.forest.packed import Vocabulary
from mlcl_plugins.clir.forest.store import load_values, map_array, save_array
from mlcl_plugins.clir.search.collection import read_texts
from mlcl_plugins.clir.search.scoring import FIELDS, Scoring
from mlcl_plugins.clir.search.skipping import GroupedQuery, add_group, contenders
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import MANIFEST, read_manifest, write_json
from mlcl_plugins.text.analyser import Analyser

ABSENT = -1

INDEX_KIND, INDEX_VERSION = "a search index", 3
# Skipping pays for a short ranking of many documents.
_MAX_SKIPPING_DEPTH, _MIN_SKIPPING_SIZE = 100, 2000
_LEAST_WEIGHT = 1e-20  # below this, single precision rounds more coarsely than skipping allows


class Bm25(NamedTuple):
    k1: float = 1.2
    b: float = 0.75


LUCENES = Bm25()


class Postings(NamedTuple):
    """A sparse matrix of bm25 values, by term or by document."""

    start: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Query(NamedTuple):
    terms: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None  # a number for each term, the same for those of one word
    tie_breaker: float = 1.0

    def grouped(self) -> GroupedQuery:
        """For the compiled loops: in single precision, and with each group's terms together."""
        terms, weights = self.terms.astype(np.int32), self.weights.astype(np.float32)
        if self.groups is None or self.tie_breaker == 1:
            return terms, weights, np.arange(len(terms) + 1), np.float32(1)
        order = self.groups.argsort(kind="stable")
        groups = self.groups[order]
        is_edge = np.ones(len(terms) + 1, bool)
        is_edge[1:-1] = groups[1:] != groups[:-1]
        return terms[order], weights[order], is_edge.nonzero()[0], np.float32(self.tie_breaker)


class Ranking(NamedTuple):
    documents: np.ndarray
    scores: np.ndarray


class Index:
    """Memory-mapped. Only the vocabulary is loaded."""

    def __init__(self, folder: Path, scoring: Scoring | None = None) -> None:
        """Another `scoring` than the stored one weighs the postings anew, in memory."""
        self._folder = folder
        about = read_manifest(
            folder, kind=INDEX_KIND, version=INDEX_VERSION, made_by="mlcl clir prepare"
        )
        self.analyser = Analyser.from_settings(about["analyser"])
        self.size: int = about["documents"]
        self.bm25 = Bm25(**about.get("bm25", {}))
        self._stored = Scoring(**about.get("scoring", {}))
        self.scoring = scoring or self._stored
        terms, self.surfaces = load_values(folder / "terms.json")  # a term's commonest word
        self.terms = Vocabulary(terms)
        self.frequencies = np.diff(map_array(folder / "by_term.start", "<i8", len(terms) + 1))
        self.idf = lucene_idf(self.frequencies, self.size)
        self._digest: str | None = about.get("digest")
        self._id_type, self._postings = about["id_type"], about["postings"]
        self._ceilings = np.zeros(len(terms), np.float32)

    def __reduce__(self) -> tuple:
        return Index, (self._folder, self.scoring)

    def scored_by(self, scoring: Scoring) -> "Index":
        """With these weights for its fields, if it has fields."""
        is_same = scoring.field_weights == self.scoring.field_weights
        return (
            self if is_same or not any(self._stored.field_weights) else Index(self._folder, scoring)
        )

    def save_scoring(self, copy: Path) -> None:
        """Have a copy of this index's folder search as this one does."""
        if self.scoring != self._stored:
            save_array(copy / "by_term.values", self.by_term.values, "<f4")
            about = read_json(copy / MANIFEST) | {"scoring": self.scoring._asdict()}
            write_json(copy / MANIFEST, about)

    # Mapped when they are first needed, since a bundle holds only some of them.
    @functools.cached_property
    def by_term(self) -> Postings:
        return self._map_postings("by_term", len(self.terms))

    @functools.cached_property
    def by_document(self) -> Postings:
        return self._map_postings("by_document", self.size)

    @functools.cached_property
    def fields_by_document(self) -> list[np.ndarray]:
        """For each of FIELDS, its own bm25 value in each of the postings by document."""
        return [self._map_values("by_document", field) for field in FIELDS]

    def _map_values(self, side: str, part: str) -> np.ndarray:
        return map_array(self._folder / f"{side}.{part}", "<f4", self._postings)

    def _map_postings(self, side: str, rows: int) -> Postings:
        values = self._map_values(side, "values")
        for field in FIELDS:
            if change := getattr(self.scoring, field) - getattr(self._stored, field):
                values = values + np.float32(change) * self._map_values(side, field)
        return Postings(
            map_array(self._folder / f"{side}.start", "<i8", rows + 1),
            map_array(self._folder / f"{side}.columns", "<i4", self._postings),
            values,
        )

    @functools.cached_property
    def _sorted_ids(self) -> np.ndarray:
        return map_array(self._folder / "sorted_ids", self._id_type, self.size)

    @functools.cached_property
    def _id_order(self) -> np.ndarray:
        return map_array(self._folder / "id_order", "<i4", self.size)

    @functools.cached_property
    def _id_rank(self) -> np.ndarray:
        return map_array(self._folder / "id_rank", "<i4", self.size)

    def is_of(self, corpus: Path) -> bool:
        """Whether it was built from exactly these documents, in this order."""
        digest = hashlib.sha256()
        for _, key, text in read_texts(corpus, titles=True, quiet=True):
            digest.update(digested_record(key, text))
        return digest.hexdigest() == self._digest

    def ids(self, documents: np.ndarray | list[int]) -> list[str]:
        return [key.decode() for key in self._sorted_ids[self._id_rank[documents]].tolist()]

    def find(self, ids: Sequence[str]) -> np.ndarray:
        """The documents with these ids, or ABSENT."""
        keys = np.array([key.encode() for key in ids], "S")
        places = np.searchsorted(self._sorted_ids, keys.astype(self._sorted_ids.dtype))
        places = places.clip(max=self.size - 1)
        return np.where(self._sorted_ids[places] == keys, self._id_order[places], ABSENT)

    def query(self, text: str) -> Query:
        """Text in the documents' language. A repeated word counts each time."""
        known = [self.terms[term] for term in self.analyser.terms(text) if term in self.terms]
        terms, counts = np.unique(np.array(known, np.int32), return_counts=True)
        return Query(terms, counts.astype(np.float64))

    def scores(self, query: Query) -> np.ndarray:
        """(documents,) float32."""
        accumulate = _accumulate_in_numpy if is_interpreting.get() else _accumulate
        return accumulate(tuple(self.by_term), query.grouped(), self.size)

    def search(self, query: Query, depth: int, *, without: int = ABSENT) -> Ranking:
        """The best matches in trec_eval's order: by score, then by id, both descending."""
        if (
            is_interpreting.get()
            or depth > _MAX_SKIPPING_DEPTH
            or self.size < _MIN_SKIPPING_SIZE
            or query.weights.min(initial=1) < _LEAST_WEIGHT
        ):
            return self.search_exhaustively(query, depth, without=without)
        found, scores = contenders(
            tuple(self.by_term), self._ceilings, query.grouped(), self.size, depth, int(without)
        )
        return self._ranked(found, scores, depth)

    def search_exhaustively(
        self, query: Query, depth: int, *, without: int = ABSENT, among: np.ndarray | None = None
    ) -> Ranking:
        """The same ranking, from every posting of the terms. `among` is (documents,) bool."""
        scores = self.scores(query) if among is None else self.scores(query) * among
        if without != ABSENT:
            scores[without] = 0
        return self.best(scores, depth)

    def best(self, scores: np.ndarray, depth: int) -> Ranking:
        """The ranking by these scores, one for each document."""
        found = _contenders(scores, depth)
        return self._ranked(found, scores[found], depth)

    def values(self, term: int, documents: np.ndarray) -> np.ndarray:
        """value(term, d) for each of the documents."""
        start, listed, values = self.by_term
        own = slice(start[term], start[term + 1])
        places = listed[own].searchsorted(documents.astype(listed.dtype))
        places = places.clip(max=self.frequencies[term] - 1)
        return np.where(listed[own][places] == documents, values[own][places], 0)

    def _ranked(self, found: np.ndarray, scores: np.ndarray, depth: int) -> Ranking:
        best = np.lexsort((self._id_rank[found], scores))[::-1][:depth]
        return Ranking(found[best], scores[best])


def digested_record(key: str, text: str) -> bytes:
    return f"{key}\0{text}\0".encode(errors="replace")


def lucene_idf(frequencies: np.ndarray, size: int) -> np.ndarray:
    return np.log1p((size - frequencies + 0.5) / (frequencies + 0.5))


@compiled()
def _accumulate(by_term: tuple, query: GroupedQuery, size: int) -> np.ndarray:
    """In single precision, so that every release of trec_eval sees the same ties as we do."""
    terms, _, group_start, tie_breaker = query
    scores, best = np.zeros(size, np.float32), np.zeros(size * (tie_breaker < 1), np.float32)
    firsts, ends = by_term[0][terms], by_term[0][terms + 1]
    for group in range(len(group_start) - 1):
        add_group(by_term, query, group, firsts, ends, 0, scores, best)
    return scores


def _accumulate_in_numpy(by_term: tuple, query: GroupedQuery, size: int) -> np.ndarray:
    (start, documents, values), (terms, weights, group_start, tie_breaker) = by_term, query
    scores, best = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for first, end in itertools.pairwise(group_start):
        spans = [slice(start[term], start[term + 1]) for term in terms[first:end]]
        for span, weight in zip(spans, weights[first:end], strict=True):
            found, own = documents[span], weight * values[span]
            before = best[found]
            scores[found] += np.maximum(own - before, 0) + tie_breaker * np.minimum(own, before)
            best[found] = np.maximum(before, own)
        for span in spans:
            best[documents[span]] = 0
    return scores


def _contenders(scores: np.ndarray, depth: int) -> np.ndarray:
    """The matching documents that score at least as well as the one at `depth`."""
    bar = np.partition(scores, -depth)[-depth] if depth < len(scores) else 0
    return np.flatnonzero(scores >= bar if bar > 0 else scores > 0)
