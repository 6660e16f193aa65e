"""Texts' vectors on disk, under the digests of the texts, so that none is encoded twice."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from mlcl_plugins.files.errors import note
from mlcl_plugins.files.store import RESULTS, Store, content_key, model_identity
from mlcl_plugins.files.writing import LOCK, claim_folder

Encode = Callable[[Sequence[str]], np.ndarray]

_KIND = "stored vectors"
_WINDOW = 16_384  # texts that are sorted by length together, so that batches have little padding
_CHUNK = 256  # texts stored at once: all that a kill loses
_SECONDS_BETWEEN_NOTES = 30


def text_key(text: str, role: str) -> str:
    return hashlib.blake2b(f"{role}\n{text}".encode(), digest_size=12).hexdigest()


class VectorStore:
    """One encoder's."""

    def __init__(self, folder: Path, encoder: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._encoder = content_key(model_identity(encoder))
        with FileLock(folder / LOCK):
            claim_folder(folder, kind=_KIND)
            self._store = Store(folder / RESULTS)
            self._migrate(folder / text_key(encoder, "encoder"))

    def lacking(self, keys: Iterable[str]) -> int:
        return sum(self._key(key) not in self._store for key in set(keys))

    def fill(self, texts: Iterable[str], role: str, encode: Encode, *, lacking: int) -> None:
        """Encode those that are not stored. `lacking` is their number, to tell the progress."""
        done, start = 0, time.monotonic()
        told = start
        for chunk in self._chunks(texts, role):
            self._add([text_key(text, role) for text in chunk], encode(chunk))
            done += len(chunk)
            if (now := time.monotonic()) - told >= _SECONDS_BETWEEN_NOTES:
                told, minutes = now, (now - start) * (lacking - done) / done / 60
                note(f"Encoded {done:,} of {lacking:,}; about {minutes:.0f} min to go.")

    def vectors(self, keys: Sequence[str]) -> np.ndarray:
        """(keys, dim) float16."""
        return np.array([np.frombuffer(self._store[self._key(key)], "<f2") for key in keys])

    def _chunks(self, texts: Iterable[str], role: str) -> Iterable[list[str]]:
        remaining = (text for text in texts if self._key(text_key(text, role)) not in self._store)
        while window := dict.fromkeys(itertools.islice(remaining, _WINDOW)):
            longest_first = sorted(window, key=len, reverse=True)
            yield from (longest_first[at : at + _CHUNK] for at in range(0, len(window), _CHUNK))

    def _key(self, key: str) -> bytes:
        return self._encoder + key.encode()

    def _add(self, keys: Iterable[str], vectors: np.ndarray) -> None:
        rows = map(bytes, vectors.astype("<f2"))
        self._store.add(dict(zip(map(self._key, keys), rows, strict=True)))

    def _migrate(self, folder: Path) -> None:
        """mlcl 0.3.0 wrote a file for each chunk. A damaged one is encoded again."""
        for path in folder.glob("*.npy"):
            with suppress(ValueError, EOFError):
                records = np.load(path)
                self._add(records["key"].astype(str), records["vector"])
            path.unlink()
