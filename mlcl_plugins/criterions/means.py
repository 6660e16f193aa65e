"""Sums from every worker, reported as means."""

from fairseq.logging import metrics
from torch import Tensor

Log = dict[str, Tensor | float]  # the sums over one batch


def total(outputs: list[Log], key: str) -> float:
    return float(sum(output.get(key, 0) for output in outputs))


def log_mean(
    outputs: list[Log], key: str, *, per: str, scale: float = 1.0, digits: int = 3
) -> None:
    """Log sum(key) / sum(per), unless no batch has the key."""
    if any(key in output for output in outputs) and (count := total(outputs, per)):
        metrics.log_scalar(key, scale * total(outputs, key) / count, count, round=digits)
