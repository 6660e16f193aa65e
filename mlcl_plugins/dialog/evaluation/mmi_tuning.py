"""The choice of MMI's weights, on saved scores."""

import itertools
from typing import NamedTuple

import numpy as np

from mlcl_plugins.dialog.evaluation.metrics import bleu
from mlcl_plugins.dialog.generator.mmi import MmiWeights, mmi_scores

_LENGTH_TOLERANCE = 0.15
_WEIGHTS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.5, 2.0)
_LENGTH_BONUSES = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, -0.5, -1.0)


class Tuned(NamedTuple):
    weights: MmiWeights
    bleu2: float
    length_ratio: float

    @property
    def fits(self) -> bool:
        return abs(self.length_ratio - 1) <= _LENGTH_TOLERANCE

    def __str__(self) -> str:
        backward, bonus = self.weights
        return (
            f"--mmi-weight {backward:g} --mmi-length-bonus {bonus:g}: "
            f"BLEU-2 {self.bleu2:.2f}, length {self.length_ratio:.0%} of the references'"
        )


def tune(scores: np.ndarray, overlap: np.ndarray) -> Tuned:
    """The best BLEU-2 with a length within 15% of the references', if the beams allow one.

    Args:
        scores: (queries, candidates, 3) forward, backward and length; forward is -inf at padding.
        overlap: (queries, candidates, 8) each candidate's BLEU statistics.
    """
    trials = []
    for weights in itertools.starmap(MmiWeights, itertools.product(_WEIGHTS, _LENGTH_BONUSES)):
        best = mmi_scores(scores[..., 0], scores[..., 1], scores[..., 2], weights).argmax(1)
        total = overlap[np.arange(len(best)), best].sum(0)
        ratio = total[-2] / max(total[-1], 1)
        trials.append(Tuned(weights, float(bleu(total)["bleu2"]), float(ratio)))
    return max(trials, key=lambda trial: (trial.fits, trial.bleu2))
