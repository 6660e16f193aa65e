"""From a survey and the judge's scores to each record's fate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.survey import Survey
from mlcl_plugins.dialog.data.logs import Record
from mlcl_plugins.dialog.weighting.baselines import best_share

UNFIT_ODDS = 0.05


@dataclass(frozen=True, slots=True)
class Verdict:
    """On one record. Turns count its messages, or its rows, from 1."""

    reason: str | None = None  # why it should go; None if it should stay
    turn: int | None = None  # of the first bad answer in a conversation
    faults: dict[int, str] = field(default_factory=dict)  # each bad answer's reason, by its turn
    duplicate_of: int | None = None  # the record that it repeats, or in the other log gives away
    score: float | None = None  # the lowest that the judge gave its answers
    digests: tuple[int, ...] = ()  # of what it asks and answers; a duplicate has one of them too


def mark_unfit(survey: Survey, scores: np.ndarray, *, keep: float | None) -> None:
    """`scores` (answers,) are NaN where the judge saw none. Without `keep`, they are chances."""
    faults, sizes = np.frombuffer(survey.faults, np.uint8), np.asarray(survey.sizes, np.int64)
    records = np.repeat(np.arange(len(sizes)), sizes)  # of each answer
    if keep is None:
        # A long conversation has many chances to fail by accident, so each must be slimmer.
        odds = UNFIT_ODDS / sizes[records]
        is_unfit = scores < odds / (1 + odds)
    else:
        lowest = np.full(len(sizes), np.nan)
        np.fmin.at(lowest, records, scores)
        lowest[np.frombuffer(survey.reasons, np.uint8) > 0] = lowest[records[faults > 0]] = -np.inf
        is_dropped, is_ranked = np.zeros(len(sizes), bool), ~np.isnan(lowest)
        is_dropped[is_ranked] = ~best_share(lowest[is_ranked], keep)
        is_unfit = is_dropped[records] & (scores <= lowest[is_dropped].max(initial=-np.inf))
    faults[is_unfit & (faults == 0)] = Reason.UNFIT


def with_verdicts(
    records: Iterable[Record], survey: Survey, scores: np.ndarray | None
) -> Iterator[tuple[Record, Verdict]]:
    for record, (own_reason, original, places) in zip(records, survey, strict=False):
        marks = zip(record.answers, survey.faults[places], strict=False)
        faults = {answer.end: Reason(fault).label for answer, fault in marks if fault}
        judged = [] if scores is None else [s for s in scores[places].tolist() if not np.isnan(s)]
        score = min(judged, default=None)
        if own_reason:
            yield record, Verdict(Reason(own_reason).label, duplicate_of=original or None)
        elif faults:
            turn = min(faults)
            named = turn if record.is_conversation else None
            yield record, Verdict(faults[turn], named, faults, score=score)
        else:
            yield record, Verdict(score=score)
