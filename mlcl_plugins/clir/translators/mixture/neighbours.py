"""The documents' words that a multilingual encoder puts nearest to a query's word."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.forest.store import load_values, map_array, save_array, save_values
from mlcl_plugins.clir.translators.mixture.lookup import Lookup, save_lookup
from mlcl_plugins.text.encoder import SentenceEncoder

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Near = list[tuple[str, float]]  # words and their cosines, the nearest first

_NEIGHBOURS = 10
_CHUNK = 512


class Neighbours:
    """Stored for the words that were known. The encoder loads only when another word needs it."""

    def __init__(self, folder: Path, encoder: str) -> None:
        self._folder, self._name = folder, encoder
        self._stored = Lookup(folder / "neighbours")
        self._lock = threading.Lock()
        self._nearest: Callable[[Sequence[str]], list[Near]] | None = None

    def stored(self, key: str) -> Near:
        return self._stored.get(key, [])

    def encode(self, word: str) -> Near:
        with self._lock:  # a tokeniser serves one thread at a time
            if not self._nearest:
                words, size = load_values(self._folder / "vectors.json")
                vectors = map_array(self._folder / "vectors", "<f2", len(words) * size)
                self._nearest = _finder(SentenceEncoder(self._name), words, vectors)
            return self._nearest([word])[0]


def save_neighbours(
    folder: Path, encoder: SentenceEncoder, targets: list[str], known: Mapping[str, str]
) -> None:
    """`targets` are the documents' words, and `known` maps keys to words of the other language."""
    vectors = encoder(targets).astype(np.float16)
    save_array(folder / "vectors", vectors, "<f2")
    save_values(folder / "vectors.json", [targets, vectors.shape[1]])
    found = _finder(encoder, targets, vectors)(list(known.values())) if known else []
    save_lookup(folder / "neighbours", dict(zip(known, found, strict=True)))


def _finder(
    encoder: SentenceEncoder, targets: list[str], stored: np.ndarray
) -> Callable[[Sequence[str]], list[Near]]:
    vectors = stored.reshape(len(targets), -1).astype(np.float32)
    count = min(_NEIGHBOURS, len(targets))

    def nearest(words: Sequence[str]) -> list[Near]:
        found, encoded = [], encoder(words)
        for begin in range(0, len(words), _CHUNK):
            for cosines in encoded[begin : begin + _CHUNK] @ vectors.T:
                best = np.argpartition(-cosines, count - 1)[:count]
                best = best[np.argsort(-cosines[best], kind="stable")]
                found.append([(targets[at], round(float(cosines[at]), 3)) for at in best])
        return found

    return nearest
