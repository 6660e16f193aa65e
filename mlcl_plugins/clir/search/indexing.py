"""Build the index that `index.py` searches."""

import hashlib
import itertools
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.forest.packed import Vocabulary, starts
from mlcl_plugins.clir.forest.store import save_array, save_values
from mlcl_plugins.clir.search.collection import read_documents, read_texts
from mlcl_plugins.clir.search.index import (
    ABSENT,
    INDEX_KIND,
    INDEX_VERSION,
    LUCENES,
    Bm25,
    Postings,
    digested_record,
    lucene_idf,
)
from mlcl_plugins.clir.search.scoring import FIELDS, OPENING_TERMS, PLAIN, Scoring
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.writing import whole_folder
from mlcl_plugins.text.analyser import Analyser

_CHUNK_WORDS, _CHUNK_POSTINGS = 400_000, 2**20


def build_index(
    corpus: Path, out: Path, analyser: Analyser, bm25: Bm25 = LUCENES, scoring: Scoring = PLAIN
) -> None:
    """Stream the corpus once. Postings go straight to disk, so they may exceed the memory."""
    parts = ("values", *FIELDS) if any(scoring.field_weights) else ("values",)
    with whole_folder(out, kind=INDEX_KIND, version=INDEX_VERSION) as (folder, manifest):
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


def _chunks(
    corpus: Path, analyser: Analyser, add_to_digest: Callable[[bytes], None]
) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The documents' ids, and their titles' and texts' words in turn, in chunks."""
    keys, texts, size = [], [], 0
    for _, key, title, text, _ in read_documents(corpus):
        add_to_digest(digested_record(key, f"{title}\n{text}" if title else text))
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
    idf = lucene_idf(present, documents)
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
