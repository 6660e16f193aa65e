"""A page on one cleaning: counts, a histogram of scores, and samples of each fate."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mlcl_plugins.dialog.cleaning import MEANINGS, Reason
from mlcl_plugins.dialog.cleaning.verdicts import Verdicts
from mlcl_plugins.dialog.data.logs import Record
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.files.html import write_page
from mlcl_plugins.files.reading import PathLike

_SAMPLES, _BINS = 5, 40
_BARELY_KEPT, _KEPT = "barely kept", "kept"


class Sample(NamedTuple):
    line: int
    score: float | None
    pair: ChatPair | None  # the first bad answer, or else the worst


class Samples:
    """Chooses records by their verdicts, and takes their text as the log goes by."""

    def __init__(self, verdicts: Verdicts) -> None:
        self._verdicts = verdicts
        self.found: dict[str, list[Sample]] = defaultdict(list)
        kept = np.flatnonzero(verdicts.reasons == Reason.NONE)
        kept = kept[np.argsort(verdicts.scores[kept], kind="stable")]
        groups = {r.label: np.flatnonzero(verdicts.reasons == r) for r in MEANINGS}
        groups |= {_BARELY_KEPT: kept[:_SAMPLES], _KEPT: kept[_SAMPLES:]}
        random = np.random.default_rng(0)
        self._chosen = {
            int(number): name
            for name, numbers in groups.items()
            for number in random.choice(numbers, min(_SAMPLES, len(numbers)), replace=False)
        }

    def offer(self, number: int, record: Record) -> None:
        if number in self._chosen:
            place, score = self._verdicts.deciding[number], self._verdicts.deciding_score[number]
            pair = record.answers[place].pair if record.answers else None
            sample = Sample(record.rows[0].line, None if np.isnan(score) else float(score), pair)
            self.found[self._chosen[number]].append(sample)


def write_report(path: PathLike, verdicts: Verdicts, samples: Samples, **about: object) -> None:
    is_scored, is_kept = ~np.isnan(verdicts.scores), verdicts.reasons == Reason.NONE
    kept, dropped = (
        np.histogram(verdicts.scores[is_scored & fate], _BINS, (0, 1))[0]
        for fate in (is_kept, ~is_kept)
    )
    write_page(
        path,
        "clean.html",
        meanings={reason.label: meaning for reason, meaning in MEANINGS.items()},
        bins=list(zip(kept.tolist(), dropped.tolist(), strict=True)),
        tallest=max(int((kept + dropped).max()), 1),
        unscored=int((~is_scored).sum()),
        samples=dict(samples.found),
        **about,
    )
