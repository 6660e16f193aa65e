"""Paired bootstrap intervals for the relative change of each metric."""

from collections.abc import Sequence

import numpy as np

from mlcl_plugins.dialog.evaluation.metrics import SCORE, Statistics

Changes = dict[str, dict[str, float]]
_RESAMPLES = 500
# Shares of which less is better. They are often 0, so their change is a difference, not a ratio.
IN_POINTS = ("echo", "borrowed", "loop", "commonest")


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
    halves = _random_halves(queries[: len(system[0].overlap)])
    ours = [mean_metrics(system, chosen) for chosen in (None, *halves)]
    theirs = [mean_metrics(baseline, chosen) for chosen in (None, *halves)]
    changes = {}
    for key in ours[0]:
        values = np.array([metrics[key] for metrics in ours])
        baselines = np.array([metrics[key] for metrics in theirs])
        is_difference = key in (SCORE, *IN_POINTS)  # a score may be 0 or negative
        if is_difference or (baselines > 0).all():
            whole, *parts = values - baselines if is_difference else values / baselines - 1
            low, high = whole + np.percentile(parts - np.mean(parts), [2.5, 97.5])
            if key == SCORE:  # Uncentred, so that a gain on a few queries has an interval from 0.
                low, high = np.percentile(parts, [2.5, 97.5])
            changes[key] = {"change": float(whole), "low": float(low), "high": float(high)}
    return changes


def direction(metric: str, found: dict[str, float]) -> int:
    """1 for a gain whose interval excludes zero, -1 for such a loss, and else 0."""
    if metric in ("length", "borrowed") or found["low"] * found["high"] <= 0:
        return 0
    return 1 if (found["low"] > 0) != (metric in IN_POINTS) else -1


def shown_change(metric: str, change: float) -> str:
    if metric == SCORE:
        return f"{change:+.3f}"
    return f"{100 * change:+.1f}{' points' if metric in IN_POINTS else '%'}"


def shown_score(found: dict[str, float]) -> str:
    return "{change:+.3f} (95% interval {low:+.3f} to {high:+.3f})".format_map(found)


def _random_halves(queries: Sequence[str]) -> list[np.ndarray]:
    """Masks over the rows, each of which chooses half of the distinct queries."""
    numbers: dict[str, int] = {}
    asked = [numbers.setdefault(query.lower(), len(numbers)) for query in queries]
    count, random = len(numbers), np.random.default_rng(0)
    return [random.permutation(count)[asked] < (count + 1) // 2 for _ in range(_RESAMPLES)]
