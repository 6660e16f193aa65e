"""A bigram language model with interpolated Kneser-Ney smoothing."""

import math
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.translators.model_one import Texts

UNKNOWN, BOUNDARY = 0, 1  # the first two words of the vocabulary

_DISCOUNT = 0.75


class Bigrams(NamedTuple):
    """p(w | v) = discounted[v, w] + backoff[v] · unigram[w]."""

    start: np.ndarray  # by v
    words: np.ndarray
    discounted: np.ndarray
    backoff: np.ndarray
    unigram: np.ndarray


def learn_bigrams(texts: Texts, size: int) -> Bigrams:
    stream = np.insert(texts.words, texts.start, BOUNDARY)
    keys, counts = np.unique(stream[:-1].astype(np.int64) * size + stream[1:], return_counts=True)
    before, after = np.divmod(keys, size)
    totals, kinds = np.bincount(before, counts, size), np.bincount(before, minlength=size)
    continuations = np.bincount(after, minlength=size) + 0.5
    return Bigrams(
        np.searchsorted(before, np.arange(size + 1)),
        after,
        (counts - _DISCOUNT) / totals[before],
        np.where(totals > 0, _DISCOUNT * kinds / totals.clip(1), 1.0),
        continuations / continuations.sum(),
    )


@compiled()
def log_probability(model: Bigrams, before: int, word: int) -> float:
    begin, end = model.start[before], model.start[before + 1]
    at = begin + np.searchsorted(model.words[begin:end], word)
    seen = model.discounted[at] if at < end and model.words[at] == word else 0.0
    return math.log(seen + model.backoff[before] * model.unigram[word])
