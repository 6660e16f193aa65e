"""The documents' words that a multilingual encoder puts nearest to a query's word."""

import functools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from mlcl_plugins.clir.forest.store import load_values, map_array, save_array, save_values
from mlcl_plugins.clir.translators.mixture.lookup import Lookup, save_lookup
from mlcl_plugins.text.encoder import SentenceEncoder
from mlcl_plugins.text.encoder_process import EncoderProcess

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Near = list[tuple[str, float]]  # words and their cosines, the nearest first

_NEIGHBOURS = 10
_CHUNK = 512
_WORDS_PER_TURN = 16  # after these, the encoder is free for another query
_CACHED_WORDS = 5000


class _SharedEncoder:
    """Loaded at its first use. Its tokeniser serves one thread at a time."""

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._encoder: SentenceEncoder | EncoderProcess | None = None

    def use_own_process(self) -> None:
        self._encoder = self._encoder or EncoderProcess(self._name)

    def __call__(self, words: Sequence[str]) -> np.ndarray:
        with self._lock:
            self._encoder = self._encoder or SentenceEncoder(self._name)
            return self._encoder(words)


# By name, so that a bundle takes over the encoder of the one that it replaces.
_encoders: WeakValueDictionary[str, _SharedEncoder] = WeakValueDictionary()


class Neighbours:
    """Stored for the words that were known. The encoder loads only when another word needs it."""

    def __init__(self, folder: Path, encoder: str) -> None:
        self._stored = Lookup(folder / "neighbours")
        self._targets, size = load_values(folder / "vectors.json")
        self._vectors = map_array(folder / "vectors", "<f2", len(self._targets) * size)
        self._encoder = _encoders.setdefault(encoder, _SharedEncoder(encoder))
        self._encoded: dict[str, Near] = {}

    def start_encoder(self) -> None:
        """Now, and in a process of its own, for a service whose other queries must not slow."""
        self._encoder.use_own_process()
        self.encode("word")

    def stored(self, key: str) -> Near:
        return self._stored.get(key, [])

    def encode(self, word: str) -> Near:
        return self._encoded.get(word) or self._nearest([word])[0]

    def encode_ahead(self, words: Iterable[str]) -> None:
        """Have these words ready for `encode`. Batches take a fraction of the time."""
        if len(self._encoded) > _CACHED_WORDS:  # the newest stay, as running queries need them
            self._encoded = dict(list(self._encoded.items())[-_CACHED_WORDS // 2 :])
        new = [word for word in dict.fromkeys(words) if word not in self._encoded]
        for begin in range(0, len(new), _WORDS_PER_TURN):
            batch = new[begin : begin + _WORDS_PER_TURN]
            self._encoded.update(zip(batch, self._nearest(batch), strict=True))

    @functools.cached_property
    def _nearest(self) -> Callable[[Sequence[str]], list[Near]]:
        return _finder(self._encoder, self._targets, self._vectors)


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
    encoder: Callable[[Sequence[str]], np.ndarray], targets: list[str], stored: np.ndarray
) -> Callable[[Sequence[str]], list[Near]]:
    vectors = stored.reshape(len(targets), -1).astype(np.float32)
    count = min(_NEIGHBOURS, len(targets))
    # A word that the encoder hardly knows lies near everything, and would translate every word.
    # So its cosines lose as much as it is nearer than usual to the documents' other words.
    hubness = vectors @ vectors.mean(axis=0)
    hubness -= hubness.mean()

    def nearest(words: Sequence[str]) -> list[Near]:
        found, encoded = [], encoder(words)
        for begin in range(0, len(words), _CHUNK):
            for cosines in encoded[begin : begin + _CHUNK] @ vectors.T - hubness:
                best = np.argpartition(-cosines, count - 1)[:count]
                best = best[np.argsort(-cosines[best], kind="stable")]
                found.append([(targets[at], round(float(cosines[at]), 3)) for at in best])
        return found

    return nearest
