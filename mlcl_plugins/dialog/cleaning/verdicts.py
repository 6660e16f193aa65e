"""From a survey and the calibrator's scores to each record's fate."""

from dataclasses import dataclass

import numpy as np

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.survey import Survey
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.dialog.weighting.baselines import best_share

UNFIT_ODDS = 0.05
_SPECIFIC = 0.5  # a common answer above this suits its query, as a help desk's stock reply does


@dataclass(frozen=True)
class Verdicts:
    """Each array has a value for each record."""

    reasons: np.ndarray  # the `Reason` of its first bad answer
    sound: np.ndarray  # how many answers come before that one
    scores: np.ndarray  # its lowest; NaN where none was needed
    deciding: np.ndarray  # the place of its first bad answer, or else of its worst
    deciding_score: np.ndarray  # that answer's


def decide(survey: Survey, scores: np.ndarray, *, keep: float | None) -> Verdicts:
    """`scores` (answers,) are chances that an answer belongs to its context, or else NaN."""
    records = survey.faults
    reasons = records.flat.copy()
    reasons[survey.is_common & (scores < _SPECIFIC)] = Reason.UNIVERSAL
    lowest = np.fmin.reduceat(scores, records.starts)
    if keep is None:
        # A long conversation has many chances to fail by accident, so each must be slimmer.
        odds = np.repeat(UNFIT_ODDS / records.sizes, records.sizes)
        is_unfit = scores < odds / (1 + odds)
    else:
        is_sound = ~np.logical_or.reduceat(reasons > 0, records.starts)
        ranked = np.where(is_sound, lowest, -np.inf)
        is_kept = best_share(ranked, keep)
        cut = ranked[~is_kept].max(initial=-np.inf)
        is_unfit = (scores <= cut) & np.repeat(~is_kept, records.sizes)
    reasons[is_unfit & (reasons == 0)] = Reason.UNFIT

    sound = _first(reasons > 0, records)
    worst = _first(scores == np.repeat(lowest, records.sizes), records)
    deciding = np.where(sound < records.sizes, sound, worst)
    at = records.starts + deciding
    return Verdicts(reasons[at], sound, lowest, deciding, scores[at])


def _first(marks: np.ndarray, records: Ragged) -> np.ndarray:
    """The place of each record's first marked answer, or else its size."""
    marked = np.append(np.flatnonzero(marks), len(marks))
    following = marked[np.searchsorted(marked, records.starts)]
    return np.minimum(following - records.starts, records.sizes)
