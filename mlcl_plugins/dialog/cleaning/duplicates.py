"""Near-duplicates by MinHash (Broder, 1997), with the index on disk."""

import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from mlcl_plugins.dialog.cleaning.rules import words_of
from mlcl_plugins.dialog.data.turns import SYSTEM, ChatPair

_LEAST_SHARED, _LEAST_SHARED_OF_A_SIDE = 0.8, 0.6  # of the words and bigrams, as Jaccard's index
_BANDS, _BAND_ROWS = 8, 4  # finds 98.5% of the pairs at 0.8, and nearly all above
_MULTIPLIERS, _ADDENDS = np.random.default_rng(0).integers(
    2**64, size=(2, _BANDS * _BAND_ROWS, 1), dtype=np.uint64
) | np.uint64(1)


class Duplicates:
    """Remembers records in a new file at `path`. A shared system turn makes none alike."""

    def __init__(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self._store = sqlite3.connect(path)
        self._store.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000;"
            "CREATE TABLE bands (key INTEGER PRIMARY KEY, record INTEGER);"
            "CREATE TABLE records (shingles BLOB);"
        )

    def close(self) -> None:
        self._store.close()

    def is_known(self, pairs: Sequence[ChatPair]) -> bool:
        """Whether a record like this came before. If not, it is remembered."""
        shingles = _shingles(pairs)
        keys = _band_keys(shingles)
        found = self._store.execute(
            "SELECT shingles FROM records WHERE rowid IN "
            f"(SELECT record FROM bands WHERE key IN ({', '.join('?' * _BANDS)}))",
            keys,
        )
        if any(_are_alike(shingles, np.frombuffer(other, np.uint32)) for (other,) in found):
            return True
        record = self._store.execute("INSERT INTO records VALUES (?)", [shingles.tobytes()])
        rows = [(key, record.lastrowid) for key in keys]
        self._store.executemany("INSERT OR REPLACE INTO bands VALUES (?, ?)", rows)
        return False


def _shingles(pairs: Sequence[ChatPair]) -> np.ndarray:
    """Distinct hashes of words and bigrams: odd for the answers', even for the contexts'."""
    answers = {text for pair in pairs for text in (pair.response, pair.rejected) if text}
    asked = {turn.content for pair in pairs for turn in pair.context if turn.role != SYSTEM}
    hashes = {h | 1 for h in _hashes(answers)} | {h & ~1 for h in _hashes(asked - answers)}
    return np.fromiter(hashes or {0}, np.uint32)


def _hashes(texts: Iterable[str]) -> list[int]:
    pieces: list[str] = []
    for text in texts:
        words = words_of(text) or (text,)
        pieces += [*words, *map(" ".join, pairwise(words))]
    return [zlib.crc32(piece.encode()) for piece in pieces]


def _band_keys(shingles: np.ndarray) -> list[int]:
    least = (shingles * _MULTIPLIERS + _ADDENDS).min(axis=1)
    return least.reshape(_BANDS, _BAND_ROWS).sum(axis=1).view(np.int64).tolist()


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Each side must be alike too: a long prompt may have many answers, and the reverse."""
    shared = np.intersect1d(first, second, assume_unique=True)
    in_first, in_second, in_both = (
        np.bincount(hashes & 1, minlength=2) for hashes in (first, second, shared)
    )
    in_either = in_first + in_second - in_both
    are_sides_alike = (in_both >= _LEAST_SHARED_OF_A_SIDE * in_either).all()
    return bool(are_sides_alike and in_both.sum() >= _LEAST_SHARED * in_either.sum())
