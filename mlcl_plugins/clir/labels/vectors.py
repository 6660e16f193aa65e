"""Texts' vectors on disk, under the digests of the texts, so that none is encoded twice."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from mlcl_plugins.files.errors import note
from mlcl_plugins.files.writing import LOCK, claim_folder, whole_file

Encode = Callable[[Sequence[str]], np.ndarray]

_KIND = "stored vectors"
_WINDOW = 16_384  # texts that are sorted by length together, so that batches have little padding
_CHUNK = 256  # texts in a file: all that a kill loses
_SECONDS_BETWEEN_NOTES = 30


def text_key(text: str, role: str) -> str:
    return hashlib.blake2b(f"{role}\n{text}".encode(), digest_size=12).hexdigest()


class VectorStore:
    """One encoder's. Each file appears whole, and one that is damaged is encoded again."""

    def __init__(self, folder: Path, encoder: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            claim_folder(folder, kind=_KIND)
        self._folder = folder / text_key(encoder, "encoder")
        self._vectors: dict[str, np.ndarray] = {}
        for path in sorted(self._folder.glob("*.npy")):
            try:
                self._remember(np.load(path))
            except (ValueError, EOFError):
                path.unlink()

    def lacking(self, keys: Iterable[str]) -> int:
        return len(set(keys) - self._vectors.keys())

    def fill(self, texts: Iterable[str], role: str, encode: Encode, *, lacking: int) -> None:
        """Encode those that are not stored. `lacking` is their number, to tell the progress."""
        done, start = 0, time.monotonic()
        told = start
        for chunk in self._chunks(texts, role):
            vectors = encode(chunk)
            records = np.zeros(len(chunk), [("key", "S24"), ("vector", "<f2", vectors.shape[1])])
            records["key"], records["vector"] = [text_key(text, role) for text in chunk], vectors
            with whole_file(self._folder / f"{text_key(chunk[0], role)}.npy", "wb") as stream:
                np.save(stream, records)
            self._remember(records)
            done += len(chunk)
            if (now := time.monotonic()) - told >= _SECONDS_BETWEEN_NOTES:
                told, minutes = now, (now - start) * (lacking - done) / done / 60
                note(f"Encoded {done:,} of {lacking:,}; about {minutes:.0f} min to go.")

    def vectors(self, keys: Sequence[str]) -> np.ndarray:
        """(keys, dim) float16."""
        return np.array([self._vectors[key] for key in keys])

    def _chunks(self, texts: Iterable[str], role: str) -> Iterable[list[str]]:
        remaining = (text for text in texts if text_key(text, role) not in self._vectors)
        while window := dict.fromkeys(itertools.islice(remaining, _WINDOW)):
            longest_first = sorted(window, key=len, reverse=True)
            yield from (longest_first[at : at + _CHUNK] for at in range(0, len(window), _CHUNK))

    def _remember(self, records: np.ndarray) -> None:
        self._vectors.update(
            zip(records["key"].astype(str).tolist(), records["vector"], strict=True)
        )
