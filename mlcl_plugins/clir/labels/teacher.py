"""A teacher's labels: a dense retriever's cosines, fused with the untuned query's BM25 scores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlcl_plugins.text.analyser import split_sentences

PASSAGE_BYTES = 600  # about the 128 tokens that small encoders read, in any script

_CELLS = 2**24  # cosines in memory at once
_SCALED_OVER = 100  # each side's best documents, whose spread is its unit
_LEXICAL_SHARE = 0.35
_TEMPERATURE = 0.35  # at which the shares best predicted the truly relevant document
_LABELLED = 10
_NEGLIGIBLE = 0.02


class SoftLabels(NamedTuple):
    documents: np.ndarray  # the best first
    shares: np.ndarray  # they sum to 1


def passages(text: str, limit: int) -> list[str]:
    """The first `limit` runs of whole sentences, or of pieces of an overlong one."""
    found = [""]
    for piece in _pieces(text[: 2 * limit * PASSAGE_BYTES]):
        if len(f"{found[-1]} {piece}".encode()) > PASSAGE_BYTES and found[-1]:
            found.append(piece)
        else:
            found[-1] = f"{found[-1]} {piece}".lstrip()
    return [passage for passage in found[:limit] if passage]


def _pieces(text: str) -> Iterator[str]:
    for sentence in split_sentences(text):
        while len(sentence.encode()) > PASSAGE_BYTES:
            fitting = sentence.encode()[:PASSAGE_BYTES].decode(errors="ignore")
            piece = fitting.rpartition(" ")[0] or fitting
            yield piece
            sentence = sentence[len(piece) :].lstrip()
        yield sentence


def cosines(queries: np.ndarray, vectors: np.ndarray, starts: np.ndarray) -> Iterator[np.ndarray]:
    """For each query, (documents,) the cosine of each document's nearest passage.

    Args:
        vectors: (passages, dim), in the order of their documents.
        starts: (documents,) where each one's passages begin.
    """
    size, block = max(_CELLS // len(vectors), 64), _CELLS // vectors.shape[1]
    for begin in range(0, len(queries), size):
        batch = queries[begin : begin + size].astype(np.float32)
        parts = (
            vectors[at : at + block].astype(np.float32) for at in range(0, len(vectors), block)
        )
        yield from np.maximum.reduceat(
            np.hstack([batch @ part.T for part in parts]), starts, axis=1
        )


def soft_labels(dense: np.ndarray, lexical: np.ndarray) -> SoftLabels:
    """From both sides' scores of the same documents: a softmax over the best of their sum."""
    fused = (1 - _LEXICAL_SHARE) * _scaled(dense) + _LEXICAL_SHARE * _scaled(lexical)
    best = _best(fused, _LABELLED)
    odds = np.exp((fused[best] - fused[best[0]]) / _TEMPERATURE)
    kept = odds >= _NEGLIGIBLE
    return SoftLabels(best[kept], odds[kept] / odds[kept].sum())


def _scaled(scores: np.ndarray) -> np.ndarray:
    """Cosines and BM25 scores have no common unit, and encoders differ in their range."""
    spread = scores[_best(scores, _SCALED_OVER)].std()
    return scores / spread if spread else np.zeros_like(scores)


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(scores))
    places = np.sort(np.argpartition(-scores, count - 1)[:count])
    return places[np.argsort(-scores[places], kind="stable")]
