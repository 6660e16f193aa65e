"""A page on one cleaning: counts, a histogram of scores, and samples of each fate."""

import random
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mlcl_plugins.dialog.cleaning.verdicts import Verdict
from mlcl_plugins.dialog.data.logs import Record
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.files.html import write_page
from mlcl_plugins.files.reading import PathLike

_SAMPLES, _BINS = 5, 40


class Sample(NamedTuple):
    rank: float  # the lowest are shown
    line: int
    verdict: Verdict
    pair: ChatPair | None  # the first bad answer, or else the worst


class Report:
    """Takes its samples and scores as the log goes by."""

    def __init__(self, scores: np.ndarray | None) -> None:
        self._answers_scores, self._answers_seen = scores, 0
        self._samples: dict[str, list[Sample]] = defaultdict(list)
        self._kept: list[float] = []
        self._dropped: list[float] = []
        self._random = random.Random(0)

    def add(self, record: Record, verdict: Verdict) -> None:
        answers = [answer for answer in record.answers if answer.end in verdict.faults]
        if verdict.score is not None and self._answers_scores is not None:
            (self._dropped if verdict.reason else self._kept).append(verdict.score)
            scores = self._answers_scores[self._answers_seen :][: len(record.answers)]
            answers.append(record.answers[np.nanargmin(scores)])
        self._answers_seen += len(record.answers)
        pair = next((answer.pair for answer in [*answers, *record.answers]), None)
        ranks = {verdict.reason or "kept": self._random.random()}
        if not verdict.reason and verdict.score is not None:
            ranks["barely kept"] = verdict.score
        for group, rank in ranks.items():
            samples = [*self._samples[group], Sample(rank, record.rows[0].line, verdict, pair)]
            self._samples[group] = sorted(samples, key=lambda sample: sample.rank)[:_SAMPLES]

    def write(self, path: PathLike, **about: object) -> None:
        scores = self._kept + self._dropped
        low, high = min([0, *scores]), max([1, *scores])
        kept, dropped = (
            np.histogram(s, _BINS, (low, high))[0] for s in (self._kept, self._dropped)
        )
        write_page(
            path,
            "clean.html",
            bins=list(zip(kept.tolist(), dropped.tolist(), strict=True)),
            tallest=int((kept + dropped).max()),
            lowest=low,
            span=high - low,
            scored=len(scores),
            samples=dict(self._samples),
            **about,
        )
