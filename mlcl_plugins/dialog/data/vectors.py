"""Word vectors: read from a word2vec or GloVe text file, or learned from the pairs themselves."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mlcl_plugins.dialog.data.tokens import FOLDS, UNK, Pairs, Ragged
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.reading import PathLike, numbered_lines

_COUNTED_PAIRS = 100_000


@dataclass(frozen=True)
class WordVectors:
    table: dict[str, np.ndarray]
    mean: np.ndarray  # of the whole file; stands in for an unknown word

    def of(self, words: Sequence[str]) -> np.ndarray:
        return np.stack([self.table.get(word, self.mean) for word in words])


def read_vectors(path: PathLike, wanted: Collection[str]) -> WordVectors:
    """Stream the file and keep the wanted words. A cased entry serves a missing lower-case one."""
    exact: dict[str, np.ndarray] = {}
    folded: dict[str, np.ndarray] = {}
    total, count, dim = np.zeros(()), 0, 0
    for number, line in numbered_lines(path):
        fields = re.split(r"[ \t]+", line.rstrip(" \t"))
        if not line.strip():
            continue
        if not dim and len(fields) == 2 and all(map(str.isdecimal, fields)):
            dim = int(fields[1][:9])
            continue
        dim = dim or len(fields) - 1
        vector = _parse_vector(fields, dim, f"{path}:{number}")
        total, count = total + vector, count + 1
        word = " ".join(fields[:-dim])
        if word in wanted:
            exact.setdefault(word, vector)
        elif word.lower() in wanted:
            folded.setdefault(word.lower(), vector)
    if not count:
        raise InputError(f"{path} holds no vectors. Give a word2vec or GloVe text file.")
    return WordVectors(folded | exact, total / count)


def _parse_vector(fields: list[str], dim: int, place: str) -> np.ndarray:
    """GloVe has a few words with blanks in them, but a further number is a fault."""
    try:
        numbers = [field.replace(",", ".") for field in fields[-dim:]]
        vector = np.array(numbers, dtype=np.float64)
        surplus = len(fields) > dim + 1 and re.fullmatch(r"-?\d*[.,]\d+", fields[-dim - 1])
        if 0 < dim < len(fields) and not surplus and (np.abs(vector) < 1e30).all():
            return vector
    except ValueError:
        pass
    raise InputError(
        f"{place}: expected a word and {dim or 'its'} finite numbers, not "
        f"{excerpt(' '.join(fields))}. Give a word2vec or GloVe text file."
    )


def principal_components(vectors: np.ndarray, dim: int) -> np.ndarray:
    """Centre the rows, and keep (or pad to) `dim` directions."""
    centred = vectors - vectors.mean(0)
    reduced = centred @ np.linalg.svd(centred, full_matrices=False)[2][:dim].T
    return np.pad(reduced, ((0, 0), (0, dim - reduced.shape[1])))


def corpus_vectors(pairs: Pairs, rows: np.ndarray, *, vocabulary: int, dim: int) -> np.ndarray:
    """Latent semantic analysis with each pair as a document: words of one topic come out close."""

    def occurrences(side: Ragged) -> csr_array:
        places, filled = side.places(rows)
        cells = (np.nonzero(filled)[0], side.flat[places].astype(np.int64))
        return csr_array((np.ones(len(places)), cells), shape=(len(rows), vocabulary))

    present = (occurrences(pairs.queries) + occurrences(pairs.responses)).sign()
    frequency = np.maximum(present.sum(axis=0), 1)
    weight = np.log(max(len(rows), 1) / frequency) / frequency**0.25
    weight[: UNK + 1] = 0
    matrix = csr_array(present * weight).astype(np.float32)
    # A few rounds of subspace iteration suffice, since only cosines in the subspace matter.
    basis = np.random.default_rng(0).standard_normal((vocabulary, dim + 16), dtype=np.float32)
    for _ in range(6):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    axes = np.linalg.eigh(basis.T @ (matrix.T @ (matrix @ basis)))[1][:, ::-1][:, :dim]
    return np.pad(basis @ axes * (weight > 0)[:, None], ((0, 0), (0, dim - axes.shape[1])))


def starting_vectors(
    pairs: Pairs, symbols: Sequence[str], *, dim: int, path: PathLike | None
) -> np.ndarray:
    """What the corpus says of each word, merged with pretrained vectors if there are any.

    Returns (1 + FOLDS, vocabulary, dim): from all the pairs, and then without each fold.
    """
    rows = np.arange(0, len(pairs), len(pairs) // _COUNTED_PAIRS + 1)
    subsets = [rows, *(rows[pairs.folds(rows) != fold] for fold in range(FOLDS))]
    tables = [corpus_vectors(pairs, part, vocabulary=len(symbols), dim=dim) for part in subsets]
    if path is not None:
        found = read_vectors(path, set(symbols)).table
        if not found:
            raise InputError(f"{path} has none of the corpus's words. Give its language's vectors.")
        known = [index for index, symbol in enumerate(symbols) if symbol in found]
        pretrained = np.zeros_like(tables[0])
        vectors = unit(np.stack([found[symbols[index]] for index in known]))
        pretrained[known] = unit(principal_components(vectors, dim))
        tables = [principal_components(np.hstack([unit(t), pretrained]), dim) for t in tables]
    return np.stack(tables).astype(np.float32)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
