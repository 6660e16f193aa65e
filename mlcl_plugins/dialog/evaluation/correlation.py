"""How far scores agree with people's ratings, with intervals over dialogues."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

_RESAMPLES = 500


class Estimate(NamedTuple):
    value: float
    low: float  # of a 95% interval
    high: float

    def __str__(self) -> str:
        return "{:.2f} ({:.2f} to {:.2f})".format(*self)


def spearman(scores: np.ndarray, ratings: np.ndarray, fixed: np.ndarray | None = None) -> float:
    """Spearman's rho, or 0 for constant scores. With `fixed`, the partial one, that held fixed."""
    ranks = rankdata([scores, ratings], axis=1) - (len(scores) + 1) / 2
    if fixed is not None:
        held = rankdata(fixed) - (len(fixed) + 1) / 2
        ranks -= np.outer(ranks @ held / max(held @ held, 1e-9), held)
    sizes = np.linalg.norm(ranks, axis=1)
    return float(ranks[0] @ ranks[1] / sizes.prod()) if sizes.min() > 1e-6 else 0.0


def resampled(
    statistic: Callable[..., float], groups: np.ndarray, *columns: np.ndarray, seed: int = 0
) -> np.ndarray:
    """The statistic of the columns, and then of bootstrap samples of whole groups of their rows."""
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.unique(groups[order], return_index=True)[1][1:])
    draws = np.random.default_rng(seed).integers(len(members), size=(_RESAMPLES, len(members)))
    samples = [order, *(np.concatenate([members[group] for group in draw]) for draw in draws)]
    return np.array([statistic(*(column[rows] for column in columns)) for rows in samples])


def estimate(values: np.ndarray) -> Estimate:
    """From what `resampled` gives, or from a mean or a difference of such arrays."""
    return Estimate(float(values[0]), *np.percentile(values[1:], [2.5, 97.5]).tolist())
