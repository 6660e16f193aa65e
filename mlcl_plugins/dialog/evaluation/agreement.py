"""How far raters agree."""

import numpy as np


def fleiss_kappa(counts: np.ndarray) -> float | None:
    """Fleiss (1971), from (items, categories) counts of raters. None where it is undefined."""
    raters = counts[0].sum()
    by_chance = ((counts.sum(0) / counts.sum()) ** 2).sum()
    if raters < 2 or by_chance == 1:
        return None
    observed = (counts * (counts - 1)).sum(1).mean() / (raters * (raters - 1))
    return float((observed - by_chance) / (1 - by_chance))
