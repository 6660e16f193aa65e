"""Maximum mutual information reranking (Li et al., 2016)."""

from typing import NamedTuple, TypeVar

import numpy as np
from torch import Tensor

Array = TypeVar("Array", np.ndarray, Tensor)


class MmiWeights(NamedTuple):
    backward: float = 0.5  # λ
    length_bonus: float = 0.0  # γ


def mmi_scores(forward: Array, backward: Array, lengths: Array, weights: MmiWeights) -> Array:
    """log p(Y|X) + λ log p(X|Y) + γ |Y|: sums of natural logs, and |Y| in tokens without EOS."""
    return forward + weights.backward * backward + weights.length_bonus * lengths
