"""A BM25 index on disk, searched with weighted terms.

bm25(t, d) = idf(t) · tf / (tf + k1 · (1 − b + b · |d| / mean |d|)), with Lucene's
idf(t) = ln(1 + (N − df + ½) / (df + ½)), which is never negative. Each field has its own
lengths and idf, as in Lucene. A posting holds the weighted sum over the fields (see `scoring`).
"""

import functools
import hashlib
import itertools
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled, is_interpreting
from mlcl_plugins.clir.forest.packed import Vocabulary, starts
from mlcl_plugins.clir.forest.store import load_values, map_array, save_array, save_values
from mlcl_plugins.clir.search.collection import read_documents, read_texts
from mlcl_plugins.clir.search.scoring import FIELDS, OPENING_TERMS, PLAIN, Scoring
from mlcl_plugins.clir.search.skipping import GroupedQuery, add_group, contenders
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import MANIFEST, read_manifest, whole_folder, write_json
from mlcl_plugins.text.analyser import Analyser

ABSENT = -1

_KIND, _VERSION = "a search index", 3
_CHUNK_WORDS, _CHUNK_POSTINGS = 400_000, 2**20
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
        order = np.argsort(self.groups, kind="stable")
        groups = self.groups[order]
        is_edge = np.ones(len(terms) + 1, bool)
        is_edge[1:-1] = groups[1:] != groups[:-1]
        return terms[order], weights[order], np.flatnonzero(is_edge), np.float32(self.tie_breaker)


class Ranking(NamedTuple):
    documents: np.ndarray
    scores: np.ndarray


class Index:
    """Memory-mapped. Only the vocabulary is loaded."""

    def __init__(self, folder: Path, scoring: Scoring | None = None) -> None:
        """Another `scoring` than the stored one weighs the postings anew, in memory."""
        self._folder = folder
        about = read_manifest(folder, kind=_KIND, version=_VERSION, made_by="mlcl clir prepare")
        self.analyser = Analyser.from_settings(about["analyser"])
        self.size: int = about["documents"]
        self.bm25 = Bm25(**about.get("bm25", {}))
        self._stored = Scoring(**about.get("scoring", {}))
        self.scoring = scoring or self._stored
        terms, self.surfaces = load_values(folder / "terms.json")  # a term's commonest word
        self.terms = Vocabulary(terms)
        self.frequencies = np.diff(map_array(folder / "by_term.start", "<i8", len(terms) + 1))
        self.idf = _idf(self.frequencies, self.size)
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
            digest.update(_record(key, text))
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

    def search_exhaustively(self, query: Query, depth: int, *, without: int = ABSENT) -> Ranking:
        """The same ranking, from every posting of the query's terms."""
        scores = self.scores(query)
        if without != ABSENT:
            scores[without] = 0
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


def build_index(
    corpus: Path, out: Path, analyser: Analyser, bm25: Bm25 = LUCENES, scoring: Scoring = PLAIN
) -> None:
    """Stream the corpus once. Postings go straight to disk, so they may exceed the memory."""
    parts = ("values", *FIELDS) if any(scoring.field_weights) else ("values",)
    with whole_folder(out, kind=_KIND, version=_VERSION) as (folder, manifest):
        counter, digest = _TermCounter(analyser), hashlib.sha256()
        ids, lengths, widths = [], [], []
        for keys, texts in _chunks(corpus, analyser, digest.update):
            rows, terms, frequencies = counter.count(texts, with_fields=len(parts) > 1)
            _append(folder / "by_document.columns", terms.astype("<i4"))
            for part, own in zip(parts, frequencies, strict=True):
                _append(folder / f"by_document.{part}", own.astype("<f4"))
            ids.append(np.array([key.encode() for key in keys]))
            lengths.append([np.bincount(rows, own, len(keys)) for own in frequencies])
            widths.append(np.bincount(rows, minlength=len(keys)))
        if not counter.terms:
            raise InputError(f"{corpus} holds no words. Give documents with an id and a text.")
        all_lengths, start = np.concatenate(lengths, axis=1), starts(np.concatenate(widths))
        if empty := int((all_lengths[0] == 0).sum()):
            warn(f"{corpus}: {empty:,} document(s) have no words, and will never be found.")
        manifest["id_type"] = _save_ids(folder, np.concatenate(ids), corpus)
        for part, own in zip(parts, all_lengths, strict=True):
            _invert(folder, part, start, own, len(counter.terms), bm25)
        for field in parts[1:]:
            _add_field(folder, field, getattr(scoring, field))
        save_values(folder / "terms.json", [counter.terms.strings, counter.surfaces()])
        manifest |= {
            "analyser": analyser.settings(),
            "bm25": bm25._asdict(),
            "scoring": scoring._asdict(),
            "digest": digest.hexdigest(),
            "documents": len(start) - 1,
            "postings": int(start[-1]),
        }


def _append(path: Path, values: np.ndarray) -> None:
    with open(path, "ab") as stream:
        stream.write(values.tobytes())


def _record(key: str, text: str) -> bytes:
    return f"{key}\0{text}\0".encode(errors="replace")


def _chunks(
    corpus: Path, analyser: Analyser, add_to_digest: Callable[[bytes], None]
) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The documents' ids, and their titles' and texts' words in turn, in chunks."""
    keys, texts, size = [], [], 0
    for _, key, title, text in read_documents(corpus):
        add_to_digest(_record(key, f"{title}\n{text}" if title else text))
        keys.append(key)
        texts += [analyser.document_words(title) if title else [], analyser.document_words(text)]
        size += len(texts[-2]) + len(texts[-1]) + 1
        if size >= _CHUNK_WORDS:
            yield keys, texts
            keys, texts, size = [], [], 0
    if keys:
        yield keys, texts


class _TermCounter:
    """Stems each distinct word once."""

    def __init__(self, analyser: Analyser) -> None:
        self.terms = Vocabulary()
        self._analyser = analyser
        self._words = Vocabulary()
        self._term_of = array("i")
        self._uses = np.zeros(0, np.int64)

    def count(
        self, texts: list[list[str]], *, with_fields: bool
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The rows and terms of a term matrix, and their frequencies: in all, then in each field.

        `texts` holds each document's title, and then its text.
        """
        numbered = map(self._words.__getitem__, itertools.chain.from_iterable(texts))
        words = np.fromiter(numbered, np.int64)
        for term in map(self._analyser.term, self._words.strings[len(self._term_of) :]):
            self._term_of.append(self.terms[term] if term else ABSENT)
        uses = np.bincount(words, minlength=len(self._words))
        uses[: len(self._uses)] += self._uses
        self._uses = uses
        terms = np.array(self._term_of, np.int64)[words]
        owners = np.repeat(np.arange(len(texts)), [len(text) for text in texts])[terms != ABSENT]
        cells = (owners // 2) << 32 | terms[terms != ABSENT]
        keys, in_all = np.unique(cells, return_counts=True)
        frequencies = [in_all]
        if with_fields:
            positions = np.arange(len(owners)) - starts(np.bincount(owners))[owners]
            for is_inside in (owners % 2 == 0, positions < OPENING_TERMS):
                places = keys.searchsorted(cells[is_inside])
                frequencies.append(np.bincount(places, minlength=len(keys)))
        return keys >> 32, keys & 0xFFFFFFFF, frequencies

    def surfaces(self) -> list[str]:
        rising = np.argsort(self._uses, kind="stable").tolist()
        commonest = {self._term_of[word]: self._words.strings[word] for word in rising}
        return [commonest[term] for term in range(len(self.terms))]


def _save_ids(folder: Path, ids: np.ndarray, corpus: Path) -> str:
    order = np.argsort(ids, kind="stable")
    ordered = ids[order]
    if len(repeats := np.flatnonzero(ordered[1:] == ordered[:-1])):
        place, key, _ = next(_from(corpus, int(order[repeats + 1].min())))
        raise InputError(f"{place}: the id {excerpt(key)} is taken. Give each document its own.")
    save_array(folder / "sorted_ids", ordered, ids.dtype.str)
    save_array(folder / "id_order", order, "<i4")
    save_array(folder / "id_rank", np.argsort(order), "<i4")
    return ids.dtype.str


def _from(corpus: Path, number: int) -> Iterator[tuple[str, str, str]]:
    return itertools.islice(read_texts(corpus, titles=True, quiet=True), number, None)


def _invert(
    folder: Path, part: str, start: np.ndarray, lengths: np.ndarray, num_terms: int, bm25: Bm25
) -> None:
    """Turn a part's stored frequencies into bm25 values, and write the matrix again by term."""
    size = int(start[-1])
    for name in ("by_term.columns", f"by_term.{part}"):
        # Real blocks, since a full disk under a sparse mapped file would kill the process.
        with open(folder / name, "wb") as stream:
            for done in range(0, size, _CHUNK_POSTINGS):
                stream.write(bytes(4 * min(_CHUNK_POSTINGS, size - done)))
    by_document, by_term = (
        [_writable(folder / f"{side}.columns", "<i4"), _writable(folder / f"{side}.{part}", "<f4")]
        for side in ("by_document", "by_term")
    )
    listed, present = _tally(*by_document, num_terms)
    term_start, documents = starts(listed), int(np.count_nonzero(lengths)) or 1
    if part == "values":  # a field's statistics leave out the documents that lack it
        documents = len(lengths)
    norms = bm25.k1 * (1 - bm25.b + bm25.b * lengths / (lengths.sum() / documents or 1))
    idf = _idf(present, documents)
    _weigh(Postings(start, *by_document), Postings(term_start.copy(), *by_term), idf, norms)
    save_array(folder / "by_document.start", start, "<i8")
    save_array(folder / "by_term.start", term_start, "<i8")


def _add_field(folder: Path, field: str, weight: float) -> None:
    for side in ("by_document", "by_term"):
        total, own = (_writable(folder / f"{side}.{part}", "<f4") for part in ("values", field))
        for begin in range(0, len(total), _CHUNK_POSTINGS):
            chunk = slice(begin, begin + _CHUNK_POSTINGS)
            total[chunk] += np.float32(weight) * own[chunk]


def _writable(path: Path, dtype: str) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, mode="r+"))


def _idf(frequencies: np.ndarray, size: int) -> np.ndarray:
    return np.log1p((size - frequencies + 0.5) / (frequencies + 0.5))


@compiled()
def _tally(terms: np.ndarray, frequencies: np.ndarray, num_terms: int) -> np.ndarray:
    """(2, terms) each term's postings, and those of them with a frequency."""
    counts = np.zeros((2, num_terms), np.int64)
    for at, term in enumerate(terms):
        counts[0, term] += 1
        counts[1, term] += frequencies[at] > 0
    return counts


@compiled()
def _weigh(by_document: Postings, by_term: Postings, idf: np.ndarray, norms: np.ndarray) -> None:
    """`by_term.start` serves as each term's cursor."""
    for document in range(len(norms)):
        for at in range(by_document.start[document], by_document.start[document + 1]):
            term, frequency = by_document.columns[at], by_document.values[at]
            if frequency:
                by_document.values[at] = idf[term] * frequency / (frequency + norms[document])
            by_term.columns[by_term.start[term]] = document
            by_term.values[by_term.start[term]] = by_document.values[at]
            by_term.start[term] += 1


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
