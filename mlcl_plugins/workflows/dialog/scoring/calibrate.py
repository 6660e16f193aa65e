"""Fit a pretrained calibrator to a chat log's ratings, and check it on held-out dialogues."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate

from mlcl_plugins.dialog.calibrator.pretrained import MULTILINGUAL
from mlcl_plugins.dialog.calibrator.pretrained.calibrator import PretrainedCalibrator, prior_for
from mlcl_plugins.dialog.calibrator.pretrained.ceiling import words_of
from mlcl_plugins.dialog.calibrator.pretrained.examples import (
    Examples,
    RatedPair,
    examples_of,
    thinned,
    why_unfittable,
)
from mlcl_plugins.dialog.calibrator.pretrained.feature_store import stored_features
from mlcl_plugins.dialog.calibrator.pretrained.features import FeatureReader
from mlcl_plugins.dialog.calibrator.pretrained.fitting import fit_heads
from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.dialog.data.pairs import QualityScale
from mlcl_plugins.dialog.evaluation.correlation import estimate, resampled, spearman
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.text.pretrained import Pretrained


def calibrate(
    pairs: Path,
    out: Path,
    *,
    encoders: Sequence[str],
    features: Path | None,
    quality_range: tuple[float, float] | None,
    reading: Reading,
) -> str:
    """Write the checkpoint `out`, and return a summary."""
    features = features or Path(f"{out}.features")
    protect_inputs([out, features], [pairs])
    read = _labelled(ChatLog(pairs, reading), QualityScale(quality_range))
    used = thinned(read)
    if cause := why_unfittable(used):
        raise InputError(f"{pairs}: {cause}")
    examples = examples_of(used)
    found = [Pretrained.find(MULTILINGUAL if name == "multilingual" else name) for name in encoders]
    names, revisions = zip(*found, strict=True)
    reader = FeatureReader(names, revisions=revisions, whole=True)
    inputs = stored_features(reader, examples.exchanges, features)
    heads, held_out = fit_heads(examples, inputs, prior=prior_for(reader))
    PretrainedCalibrator(reader, heads).save(out)

    lines = [
        f"read {len(read):,} pairs and fitted to {len(used):,}, of which "
        f"{np.isfinite(examples.ratings).sum():,} are rated and {len(examples.preferred):,} have a "
        "rejected response"
    ]
    if reader.cut:
        lines.append(f"{reader.cut:,} contexts were too long, and lost their oldest part")
    header = ("Held-out dialogues (95% interval)", "pt", "Length alone")
    return "\n".join([*lines, "", tabulate(_agreement(examples, held_out), header)])


def _labelled(log: ChatLog, scale: QualityScale) -> list[RatedPair]:
    found = []
    for answer in log.answers():
        try:
            scale.check(answer.quality, f"{log.path}:{answer.row.line}")
        except InputError as error:
            log.fault(error)
        else:
            found.append((answer.pair, answer.quality))
    qualities = (scale.value(label) for _, label in found)
    return [
        RatedPair.of(pair, math.nan if quality is None else quality)
        for (pair, _), quality in zip(found, qualities, strict=True)
    ]


def _agreement(examples: Examples, scores: np.ndarray) -> Iterator[list[str]]:
    lengths = np.array([len(words_of(exchange.response)) for exchange in examples.exchanges])
    rated = np.isfinite(examples.ratings)

    def rho(of: np.ndarray, *fixed: np.ndarray) -> str:
        columns = (column[rated] for column in (of, examples.ratings, *fixed))
        return str(estimate(resampled(spearman, examples.dialogues[rated], *columns)))

    def wins(of: np.ndarray, both: np.ndarray) -> str:
        won = (np.sign(of[both[:, 0]] - of[both[:, 1]]) + 1) / 2
        return str(estimate(resampled(np.mean, examples.dialogues[both[:, 0]], won)))

    if rated.any():
        yield ["Spearman with the ratings", rho(scores), rho(lengths)]
        yield ["the same, with length held fixed", rho(scores, lengths), ""]
    contests = {"chosen above rejected": examples.preferred, "true above wrong": examples.sampled}
    for name, both in contests.items():
        if len(both):
            yield [name, wins(scores, both), wins(lengths, both)]
