"""Sentences as token ids. Every sentence ends with EOS, and batches are padded on the right."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

BOS, PAD, EOS, UNK = range(4)  # as in every fairseq dictionary
NO_WORD = -1  # where words are numbered by their form: punctuation, blanks and control tokens
NEVER_GENERATED = [BOS, PAD, UNK]
FOLDS = 4

Rows = TypeVar("Rows", int, np.ndarray)


class Ragged:
    """Rows of unequal length in one flat array, which may be memory-mapped."""

    def __init__(self, flat: np.ndarray, sizes: np.ndarray) -> None:
        self.flat = flat
        self.sizes = np.asarray(sizes, dtype=np.int64)
        self.starts = np.cumsum(self.sizes) - self.sizes

    @classmethod
    def of(cls, rows: Iterable[Sequence[int] | np.ndarray]) -> "Ragged":
        sizes = []

        def values() -> Iterator[int]:
            for row in rows:
                sizes.append(len(row))
                yield from row

        flat = np.fromiter(values(), dtype=np.int32)
        return cls(flat, np.array(sizes))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int | np.integer) -> np.ndarray:
        return self.flat[self.starts[index] : self.starts[index] + self.sizes[index]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def places(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of these rows' values in `flat`, and a (rows, longest) mask that they fill."""
        columns = np.arange(self.sizes[rows].max(initial=0))
        filled = columns < self.sizes[rows, None]
        return (self.starts[rows, None] + columns)[filled], filled

    def padded(self, rows: np.ndarray, fill: float = PAD) -> np.ndarray:
        places, filled = self.places(rows)
        kind = np.float32 if self.flat.dtype.kind == "f" else np.int64
        table = np.full(filled.shape, fill, dtype=kind)
        table[filled] = self.flat[places]
        return table

    def counts(self, size: int) -> np.ndarray:
        """How often each value occurs."""
        total = np.zeros(size, dtype=np.int64)
        for start in range(0, len(self.flat), 2**22):
            total += np.bincount(self.flat[start : start + 2**22], minlength=size)
        return total

    def row_keys(self) -> np.ndarray:
        """One number for each row, equal for equal rows."""
        return np.fromiter((key_of(row.tobytes()) for row in self), np.int64, len(self))


@dataclass(frozen=True)
class Pairs:
    queries: Ragged
    responses: Ragged
    fold_table: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.queries)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for side in (self.queries, self.responses):
            for start in range(0, len(side.flat), 2**22):
                digest.update(side.flat[start : start + 2**22].astype("<i4").tobytes())
        return digest.hexdigest()

    def folds(self, rows: Rows) -> Rows:
        """Each row's fold: by default, which of FOLDS runs of neighbouring pairs it is in."""
        if self.fold_table is None:
            return rows * FOLDS // len(self)
        return self.fold_table[rows]

    def batches(self, size: int, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Row numbers in batches of like length, longest query first as fairseq's LSTM needs."""
        rows = np.arange(len(self)) if rows is None else rows
        rows = rows[np.argsort(self.responses.sizes[rows], kind="stable")]
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            yield batch[np.argsort(-self.queries.sizes[batch], kind="stable")]


def surprisal(counts: np.ndarray) -> np.ndarray:
    """Each word's -log frequency. An unseen word counts as seen once."""
    return np.log(counts.sum() / np.maximum(counts, 1))


def key_of(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little", signed=True)


def id_map(symbols: Sequence[str], into: Sequence[str]) -> np.ndarray:
    """For each id of one vocabulary, the id of the same symbol in another."""
    ids = {symbol: index for index, symbol in enumerate(into)}
    return np.array([ids.get(symbol, UNK) for symbol in symbols], dtype=np.int64)
