"""Sums from every worker, reported as means."""

from typing import Any

from fairseq.logging import metrics


def total(outputs: list[dict[str, Any]], key: str) -> float:
    return float(sum(output.get(key, 0) for output in outputs))


def log_mean(outputs: list[dict[str, Any]], key: str, *, per: str, scale: float = 1.0) -> None:
    """Log sum(key) / sum(per), unless no batch has the key."""
    if any(key in output for output in outputs) and (count := total(outputs, per)):
        metrics.log_scalar(key, scale * total(outputs, key) / count, count, round=3)
