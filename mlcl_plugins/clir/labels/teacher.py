"""A teacher's labels: a dense retriever's cosines, fused with the untuned query's BM25 scores."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mlcl_plugins.text.analyser import split_sentences

_MOST_CHARACTERS = 2000  # of a passage; an encoder's own limit comes sooner
_CELLS = 2**24  # cosines in memory at once
_SCALED_OVER = 100  # each side's best documents, whose spread is its unit
_LEXICAL_SHARE = 0.35
_TEMPERATURE = 0.35  # at which the shares best predicted the truly relevant document
_LABELLED = 10
_NEGLIGIBLE = 0.02


class SoftLabels(NamedTuple):
    documents: np.ndarray  # the best first
    shares: np.ndarray  # they sum to 1


def passages(text: str, limit: int, fitting: Callable[[str], int]) -> list[str]:
    """The first `limit` runs of whole sentences, or of pieces of an overlong one.

    `fitting` tells how many characters from a text's start the encoder reads.
    """
    found: list[str] = []
    rest = " ".join(text[: 2 * limit * _MOST_CHARACTERS].split())
    while rest and len(found) < limit:
        size = max(fitting(rest[:_MOST_CHARACTERS]), 1)
        found.append(rest if size >= len(rest) else _without_broken_end(rest[:size]))
        rest = rest[len(found[-1]) :].lstrip()
    return found


def _without_broken_end(text: str) -> str:
    """Less its last sentence or, if it has but one, its last word."""
    *whole, last = split_sentences(text)
    if whole:
        return text[: text.rindex(last)].rstrip()
    return text.rpartition(" ")[0] or text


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
