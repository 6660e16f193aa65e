"""Paired bootstrap intervals for the relative change of each metric."""

from collections.abc import Sequence

import numpy as np

from mlcl_plugins.dialog.evaluation.metrics import Statistics

Changes = dict[str, dict[str, float]]
_RESAMPLES = 500


def mean_metrics(runs: Sequence[Statistics], chosen: np.ndarray | None = None) -> dict[str, float]:
    found = [run.metrics(chosen) for run in runs]
    return {key: float(np.mean([metrics[key] for metrics in found])) for key in found[0]}


def relative_changes(
    system: Sequence[Statistics], baseline: Sequence[Statistics], queries: Sequence[str]
) -> Changes:
    """For each metric its `change`, and the `low` and `high` of a 95% interval; means over seeds.

    Each resample is a random half of the queries, whose spread about the whole matches that of
    the usual bootstrap. Drawing with replacement would repeat responses and sink Dist-n. Rows
    with the same query get the same response, so they are drawn together.
    """
    numbers: dict[str, int] = {}
    asked = [numbers.setdefault(q.lower(), len(numbers)) for q in queries[: len(system[0].overlap)]]
    count, random = len(numbers), np.random.default_rng(0)
    halves = [random.permutation(count)[asked] < (count + 1) // 2 for _ in range(_RESAMPLES)]
    pairs = [(mean_metrics(system, h), mean_metrics(baseline, h)) for h in (None, *halves)]
    changes = {}
    for key in pairs[0][0]:
        ours, theirs = np.array([(first[key], second[key]) for first, second in pairs]).T
        if (theirs > 0).all():
            whole, *parts = ours / theirs - 1
            low, high = whole + np.percentile(parts - np.mean(parts), [2.5, 97.5])
            changes[key] = {"change": float(whole), "low": float(low), "high": float(high)}
    return changes
