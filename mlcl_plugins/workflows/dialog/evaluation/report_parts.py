"""What the two dialogue reports share."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.losses import preferences
from mlcl_plugins.dialog.data.batches import on_device
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.dialog.evaluation.correlation import spearman
from mlcl_plugins.dialog.evaluation.intervals import direction, shown_change
from mlcl_plugins.dialog.evaluation.metrics import SCORE, Evaluator, Statistics, columns_of, shown
from mlcl_plugins.dialog.evaluation.relevance import add_relevance
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.models.likelihood import log_likelihoods
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.text.devices import best_device
from mlcl_plugins.text.encoder import SentenceEncoder
from mlcl_plugins.workflows.dialog.evaluation.report_judge import ReportJudge
from mlcl_plugins.workflows.dialog.scoring.score import SCORE_COLUMNS, Calibrator

# What the macros of dialog_tables.html call.
TABLE_TOOLS = {tool.__name__: tool for tool in (columns_of, direction, shown, shown_change)}
_NEGATIVES = 10


class Assessment(TypedDict):
    accuracy: dict[str, float] | None  # for each score
    spearman: float | None
    spearman_pt: float | None


def measure(
    run: Path,
    names: Sequence[str | None],
    data: DialogFolder,
    split: str,
    *,
    vectors: Path | None,
    judge: ReportJudge | None,
) -> tuple[list[Statistics], str]:
    """The statistics of these responses in RUN, and the signature. None names the references."""
    queries, references = data.raw_text(split, 0), data.raw_text(split, 1)
    systems = [read_lines(run / "responses" / f"{n}.txt") if n else references for n in names]
    evaluator = Evaluator([references], lang=data.tokenizer.lang)
    statistics = evaluator.statistics(systems, queries=queries, vectors=vectors)
    if judge and judge.grades:
        scored = judge.score(run, data.chat_pairs(split), names)
        for found, scores in zip(statistics, scored, strict=True):
            found.means[SCORE] = scores
    elif judge:
        add_relevance(statistics, systems, queries, SentenceEncoder(judge.name))
    return statistics, evaluator.signature(vectors)


def perplexity(checkpoint: Path, data: Path, split: str, *, untuned: bool = False) -> float:
    """For each of the model's own tokens."""
    task, model = load_generator(checkpoint, data=str(data), precision="auto", untuned=untuned)
    device, pairs, total = best_device(), task.model_pairs(split), 0.0
    model.to(device)
    for rows in pairs.batches(4096):
        total += float(log_likelihoods(model, *on_device(pairs, rows, device)).sum())
    return math.exp(-total / pairs.responses.sizes.sum())


def assess_calibrator(
    checkpoint: Path, pairs: Sequence[ChatPair], quality: np.ndarray
) -> Assessment:
    """How often each scorer prefers the true response, and the agreement with ratings."""
    calibrator, queries = Calibrator(checkpoint), [pair.query for pair in pairs]

    def scores(rows: np.ndarray, answers: np.ndarray) -> torch.Tensor:
        found = calibrator.score(
            (queries[q], pairs[r].response, pairs[q].history)
            for q, r in zip(rows, answers, strict=True)
        )
        return torch.tensor([dataclasses.astuple(score) for score in found]).view(
            -1, len(SCORE_COLUMNS)
        )

    everyone = np.arange(len(queries))
    true = scores(everyone, everyone)
    rows = everyone.repeat(_NEGATIVES)
    others = np.random.default_rng(0).integers(len(queries), size=len(rows))
    apart = np.array([queries[q] != queries[r] for q, r in zip(rows, others, strict=True)])
    accuracy = None
    if apart.any():
        wins = preferences(true[rows[apart]], scores(rows[apart], others[apart])) / apart.sum()
        accuracy = dict(zip(SCORE_COLUMNS, wins.tolist(), strict=True))
    rated = ~np.isnan(quality)

    def agreement(name: str) -> float | None:
        predicted = true[rated, SCORE_COLUMNS.index(name)]
        varied = len(set(quality[rated])) > 1 and len(set(predicted.tolist())) > 1
        return spearman(predicted.numpy(), quality[rated]) if varied else None

    return {
        "accuracy": accuracy,
        "spearman": agreement("predicted"),
        "spearman_pt": agreement("pt"),
    }


def evenly(columns: Sequence[Sequence[str]], count: int) -> list[tuple[str, ...]]:
    rows = list(zip(*columns, strict=False))
    return rows[:: math.ceil(len(rows) / count)]
