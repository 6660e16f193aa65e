"""A BM25 index on disk, searched with weighted terms.

bm25(t, d) = idf(t) · tf / (tf + k1 · (1 − b + b · |d| / mean |d|)), with Lucene's
idf(t) = ln(1 + (N − df + ½) / (df + ½)), which is never negative.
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
from mlcl_plugins.clir.search.collection import read_texts
from mlcl_plugins.clir.search.skipping import contenders
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.writing import read_manifest, whole_folder
from mlcl_plugins.text.analyser import Analyser

ABSENT = -1

_KIND, _VERSION = "a search index", 2
_CHUNK_WORDS = 400_000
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


class Ranking(NamedTuple):
    documents: np.ndarray
    scores: np.ndarray


class Index:
    """Memory-mapped. Only the vocabulary is loaded."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        about = read_manifest(folder, kind=_KIND, version=_VERSION, made_by="mlcl clir prepare")
        self.analyser = Analyser.from_settings(about["analyser"])
        self.size: int = about["documents"]
        self.bm25 = Bm25(**about.get("bm25", {}))
        terms, self.surfaces = load_values(folder / "terms.json")  # a term's commonest word
        self.terms = Vocabulary(terms)
        self.frequencies = np.diff(map_array(folder / "by_term.start", "<i8", len(terms) + 1))
        self.idf = _idf(self.frequencies, self.size)
        self._digest: str | None = about.get("digest")
        self._id_type, self._postings = about["id_type"], about["postings"]
        self._ceilings = np.zeros(len(terms), np.float32)

    def __reduce__(self) -> tuple:
        return Index, (self._folder,)

    # Mapped when they are first needed, since a bundle holds only some of them.
    @functools.cached_property
    def by_term(self) -> Postings:
        return _map_postings(self._folder / "by_term", len(self.terms), self._postings)

    @functools.cached_property
    def by_document(self) -> Postings:
        return _map_postings(self._folder / "by_document", self.size, self._postings)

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
        return accumulate(self.by_term, query.terms, query.weights, self.size)

    def search(self, query: Query, depth: int, *, without: int = ABSENT) -> Ranking:
        """The best matches in trec_eval's order: by score, then by id, both descending."""
        if (
            is_interpreting.get()
            or depth > _MAX_SKIPPING_DEPTH
            or self.size < _MIN_SKIPPING_SIZE
            or query.weights.min(initial=1) < _LEAST_WEIGHT
        ):
            return self.search_exhaustively(query, depth, without=without)
        terms, weights = query.terms.astype(np.int32), query.weights.astype(np.float32)
        found, scores = contenders(
            tuple(self.by_term), self._ceilings, terms, weights, self.size, depth, int(without)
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
        """bm25(term, d) for each of the documents."""
        start, listed, values = self.by_term
        own = slice(start[term], start[term + 1])
        places = listed[own].searchsorted(documents.astype(listed.dtype))
        places = places.clip(max=self.frequencies[term] - 1)
        return np.where(listed[own][places] == documents, values[own][places], 0)

    def _ranked(self, found: np.ndarray, scores: np.ndarray, depth: int) -> Ranking:
        best = np.lexsort((self._id_rank[found], scores))[::-1][:depth]
        return Ranking(found[best], scores[best])


def build_index(corpus: Path, out: Path, analyser: Analyser, bm25: Bm25 = LUCENES) -> None:
    """Stream the corpus once. Postings go straight to disk, so they may exceed the memory."""
    with whole_folder(out, kind=_KIND, version=_VERSION) as (folder, manifest):
        counter, digest = _TermCounter(analyser), hashlib.sha256()
        ids, lengths, widths = [], [], []
        with (
            open(folder / "by_document.columns", "wb") as columns,
            open(folder / "by_document.values", "wb") as values,
        ):
            for keys, texts in _chunks(corpus, analyser, digest.update):
                rows, terms, frequencies = counter.count(texts)
                columns.write(terms.astype("<i4").tobytes())
                values.write(frequencies.astype("<f4").tobytes())
                ids.append(np.array([key.encode() for key in keys]))
                lengths.append(np.bincount(rows, frequencies, len(keys)))
                widths.append(np.bincount(rows, minlength=len(keys)))
        if not counter.terms:
            raise InputError(f"{corpus} holds no words. Give documents with an id and a text.")
        all_lengths, start = np.concatenate(lengths), starts(np.concatenate(widths))
        if empty := int((all_lengths == 0).sum()):
            warn(f"{corpus}: {empty:,} document(s) have no words, and will never be found.")
        manifest["id_type"] = _save_ids(folder, np.concatenate(ids), corpus)
        _invert(folder, start, all_lengths, len(counter.terms), bm25)
        save_values(folder / "terms.json", [counter.terms.strings, counter.surfaces()])
        manifest |= {
            "analyser": analyser.settings(),
            "bm25": bm25._asdict(),
            "digest": digest.hexdigest(),
            "documents": len(all_lengths),
            "postings": int(start[-1]),
        }


def _record(key: str, text: str) -> bytes:
    return f"{key}\0{text}\0".encode(errors="replace")


def _chunks(
    corpus: Path, analyser: Analyser, add_to_digest: Callable[[bytes], None]
) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The documents' ids and words, about _CHUNK_WORDS words at a time."""
    keys, texts, size = [], [], 0
    for _, key, text in read_texts(corpus, titles=True):
        add_to_digest(_record(key, text))
        keys.append(key)
        texts.append(analyser.document_words(text))
        size += len(texts[-1]) + 1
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

    def count(self, texts: list[list[str]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, terms and frequencies of the texts' term matrix."""
        numbered = map(self._words.__getitem__, itertools.chain.from_iterable(texts))
        words = np.fromiter(numbered, np.int64)
        for term in map(self._analyser.term, self._words.strings[len(self._term_of) :]):
            self._term_of.append(self.terms[term] if term else ABSENT)
        uses = np.bincount(words, minlength=len(self._words))
        uses[: len(self._uses)] += self._uses
        self._uses = uses
        terms = np.array(self._term_of, np.int64)[words]
        rows = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
        keys, frequencies = np.unique((rows << 32 | terms)[terms != ABSENT], return_counts=True)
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
    folder: Path, start: np.ndarray, lengths: np.ndarray, num_terms: int, bm25: Bm25
) -> None:
    """Turn the stored frequencies into bm25 values, and write the matrix again by term."""
    size = int(start[-1])
    for name in ("by_term.columns", "by_term.values"):
        # Real blocks, since a full disk under a sparse mapped file would kill the process.
        with open(folder / name, "wb") as stream:
            for done in range(0, size, 2**20):
                stream.write(bytes(4 * min(2**20, size - done)))
    mapped = functools.partial(np.memmap, mode="r+")
    by_document, by_term = (
        [
            np.asarray(mapped(folder / f"{side}.{part}", dtype))
            for part, dtype in (("columns", "<i4"), ("values", "<f4"))
        ]
        for side in ("by_document", "by_term")
    )
    frequencies = _tally(by_document[0], num_terms)
    term_start = starts(frequencies)
    norms = bm25.k1 * (1 - bm25.b + bm25.b * lengths / lengths.mean())
    idf = _idf(frequencies, len(lengths))
    _weigh(Postings(start, *by_document), Postings(term_start.copy(), *by_term), idf, norms)
    save_array(folder / "by_document.start", start, "<i8")
    save_array(folder / "by_term.start", term_start, "<i8")


def _idf(frequencies: np.ndarray, size: int) -> np.ndarray:
    return np.log1p((size - frequencies + 0.5) / (frequencies + 0.5))


def _map_postings(stem: Path, rows: int, size: int) -> Postings:
    return Postings(
        map_array(stem.with_suffix(".start"), "<i8", rows + 1),
        map_array(stem.with_suffix(".columns"), "<i4", size),
        map_array(stem.with_suffix(".values"), "<f4", size),
    )


@compiled()
def _tally(terms: np.ndarray, num_terms: int) -> np.ndarray:
    counts = np.zeros(num_terms, np.int64)
    for term in terms:
        counts[term] += 1
    return counts


@compiled()
def _weigh(by_document: Postings, by_term: Postings, idf: np.ndarray, norms: np.ndarray) -> None:
    """`by_term.start` serves as each term's cursor."""
    for document in range(len(norms)):
        for at in range(by_document.start[document], by_document.start[document + 1]):
            term, frequency = by_document.columns[at], by_document.values[at]
            by_document.values[at] = idf[term] * frequency / (frequency + norms[document])
            by_term.columns[by_term.start[term]] = document
            by_term.values[by_term.start[term]] = by_document.values[at]
            by_term.start[term] += 1


@compiled()
def _accumulate(by_term: Postings, terms: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """In single precision, so that every release of trec_eval sees the same ties as we do."""
    scores = np.zeros(size, np.float32)
    for k in range(len(terms)):
        begin, end = by_term.start[terms[k]], by_term.start[terms[k] + 1]
        documents, values = by_term.columns[begin:end], by_term.values[begin:end]
        weight = np.float32(weights[k])
        for at in range(len(documents)):
            scores[np.uint32(documents[at])] += weight * values[at]
    return scores


def _accumulate_in_numpy(
    by_term: Postings, terms: np.ndarray, weights: np.ndarray, size: int
) -> np.ndarray:
    scores = np.zeros(size, np.float32)
    for term, weight in zip(terms, weights.astype(np.float32), strict=True):
        own = slice(by_term.start[term], by_term.start[term + 1])
        scores[by_term.columns[own]] += weight * by_term.values[own]
    return scores


def _contenders(scores: np.ndarray, depth: int) -> np.ndarray:
    """The matching documents that score at least as well as the one at `depth`."""
    bar = np.partition(scores, -depth)[-depth] if depth < len(scores) else 0
    return np.flatnonzero(scores >= bar if bar > 0 else scores > 0)
