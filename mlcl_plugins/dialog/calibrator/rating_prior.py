"""A linear model of people's ratings on words and bigrams, which the calibrator's CNNs correct.

From a few thousand ratings, a CNN alone learns far less than ridge regression does.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, hstack
from torch import Tensor, nn

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import EOS, FOLDS, PAD, Pairs, Ragged

QUERY, RESPONSE = range(2)
LEAST_RATED = 100
_MOST_RATED = 100_000
_CELLS = 65_521  # a prime; n-grams are hashed
_PENALTIES = (1, 3, 10, 30, 300)
_OFFSET_FEATURE = 10.0  # large, so that the penalty hardly touches the intercept
_PAIRWISE_GAIN = 3.0
_DAMPING = (0.0, 0.95, 0.5)  # of each CNN where all pairs are rated: it overfits what is left
_RUNS_PER_FOLD = 8
_PER_SCORER = ("slopes", "centres", "damping")


def balanced_folds(quality: np.ndarray) -> np.ndarray:
    """A fold for each pair. Folds get like ratings, even from a file that is sorted by them.

    Neighbours stay together, since they share a dialogue. Runs are dealt out back and forth, the
    rated and the unrated pairs apart.
    """
    deal = np.tile([*range(FOLDS), *reversed(range(FOLDS))], _RUNS_PER_FOLD // 2)
    folds = np.zeros(len(quality), dtype=np.int64)
    for rows in (np.flatnonzero(np.isnan(quality)), np.flatnonzero(~np.isnan(quality))):
        folds[rows] = deal[np.arange(len(rows)) * len(deal) // max(len(rows), 1)]
    return folds


class RatingPrior(nn.Module):
    """Shifts the logits of D^pt and D^pair. Until `fit` finds ratings, it changes nothing."""

    weights: Tensor  # (side, cells + 1): the last cell is the intercept
    held_out_weights: Tensor  # (FOLDS, side, cells + 1), each fitted without that fold
    slopes: Tensor  # (scorers,) from a change in rating to a change in logit
    centres: Tensor  # (scorers,) the logit of the mean rating
    damping: Tensor  # (scorers,)

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(2, _CELLS + 1))
        self.register_buffer("held_out_weights", torch.zeros(FOLDS, 2, _CELLS + 1), False)
        for name in _PER_SCORER:
            self.register_buffer(name, torch.zeros(3))
        self._fitted = False

    def fit(self, pairs: Pairs, quality: np.ndarray) -> None:
        """Ridge regression, with the penalty that predicts the held-out folds best."""
        rows = np.flatnonzero(~np.isnan(quality))
        rows = rows[:: len(rows) // _MOST_RATED + 1]
        if len(rows) < LEAST_RATED or np.ptp(quality[rows]) == 0:
            return
        features = hstack([_design(side, rows) for side in (pairs.queries, pairs.responses)], "csr")
        mean = quality[rows].mean()
        targets = quality[rows] - mean
        fits = _cross_fitted(features.astype(np.float64), targets, pairs.folds(rows))
        tables = torch.from_numpy(fits).unflatten(1, (2, -1))
        self.weights.copy_(tables[0])
        self.held_out_weights.copy_(tables[1:])
        slopes = [0, 1 / max(mean * (1 - mean), 0.05), _PAIRWISE_GAIN / max(targets.std(), 0.05)]
        self.slopes.copy_(torch.tensor(slopes))
        share = float(np.mean(~np.isnan(quality)))
        self.centres[1] = share * torch.tensor(mean).logit(eps=0.01)
        self.damping.copy_(share * torch.tensor(_DAMPING))
        self._fitted = True

    def combine(self, logits: Tensor, shifts: Tensor) -> Tensor:
        """The CNNs' logits, with the shifts that `forward` gave for both sides."""
        return logits * (1 - self.damping) + self.centres + shifts

    def forward(self, tokens: Tensor, side: int, folds: Tensor) -> Tensor:
        """(sentences, scorers). In training, a pair meets weights that have not seen it."""
        tables = self.held_out_weights if self.training else self.weights[None]
        cells, values = _ngrams(tokens)
        ratings = (tables[folds[:, None], side, cells] * values).sum(1, keepdim=True)
        return (ratings * self.slopes).to(self.slopes.dtype)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """A fit to the training pairs at hand outranks the checkpoint's, which may be absent."""
        if self._fitted or f"{prefix}weights" not in state:
            for name in ("weights", *_PER_SCORER):
                own = getattr(self, name)
                state[prefix + name] = own.clone() if self._fitted else torch.zeros_like(own)
        if not self._fitted:
            self.held_out_weights.copy_(state[f"{prefix}weights"])
        super()._load_from_state_dict(state, prefix, *rest)


def _cross_fitted(features: csr_array, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(1 + FOLDS, features): weights fitted to all the rows, and then without each fold."""
    from sklearn.linear_model import ridge_regression  # slow to import, and only ratings need it

    def solve(keep: np.ndarray, penalty: float) -> np.ndarray:
        return ridge_regression(features[keep], targets[keep], penalty, solver="lsqr", tol=1e-4)

    def error(fits: list[np.ndarray]) -> float:
        misses = [
            features[folds == fold] @ weights - targets[folds == fold]
            for fold, weights in enumerate(fits)
        ]
        return float((np.concatenate(misses) ** 2).sum())

    held_out = {
        penalty: [solve(folds != fold, penalty) for fold in range(FOLDS)] for penalty in _PENALTIES
    }
    best = min(_PENALTIES, key=lambda penalty: error(held_out[penalty]))
    return np.stack([solve(np.arange(len(targets)), best), *held_out[best]])


def _ngrams(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Cells and values of the words, the bigrams and the intercept: (sentences, 2 * time + 1)."""
    previous = F.pad(tokens, (1, -1), value=EOS)
    cells = torch.cat([tokens, tokens + (previous + 1) * 320_743_257], dim=1) % _CELLS
    present = (tokens != PAD).repeat(1, 2)
    values = present / present.sum(1, keepdim=True).clamp(min=1).sqrt()
    return F.pad(cells, (0, 1), value=_CELLS), F.pad(values, (0, 1), value=_OFFSET_FEATURE)


def _design(side: Ragged, rows: np.ndarray) -> csr_array:
    cells, values = (part.numpy() for part in _ngrams(padded(side, rows)))
    places = np.nonzero(values)
    return csr_array((values[places], (places[0], cells[places])), shape=(len(rows), _CELLS + 1))
