"""The heads in closed form: ridge regression to the targets of Eq. 4 to 6, then a logistic link.

With a few thousand pairs for as many features, a strong penalty matters more than the loss does.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from mlcl_plugins.dialog.calibrator.pretrained.examples import Examples
from mlcl_plugins.dialog.calibrator.pretrained.features import Features
from mlcl_plugins.dialog.calibrator.pretrained.heads import SHARES, Heads
from mlcl_plugins.dialog.calibrator.pretrained.repetition import credit

FOLDS = 5
_PENALTY = 4.0  # times the features' summed variance: right where they explain a fifth
_PRIOR_EMPHASIS = 20.0
_MOST_RANKED = 20_000


class Fit(NamedTuple):
    heads: Heads
    held_out: np.ndarray  # each example's D^pt, from a head that saw nothing of its dialogue


def fit_heads(examples: Examples, features: Features, *, prior: Heads | None = None) -> Fit:
    """The scores of a `prior` are features too, so that a few ratings only have to correct it."""
    inputs = features.joined()
    centre, scale = inputs.mean(0), features.emphasis / inputs.std(0).clip(min=1e-4)
    inputs -= centre
    inputs *= scale
    summaries = _prior_directions(prior, inputs, scale)
    inputs = np.hstack([inputs, inputs @ summaries])
    ridge = _Ridge(inputs, penalty=_PENALTY * float((features.emphasis**2).sum()))

    pointwise, held_out = _pointwise(ridge, examples)
    # Where every pair is rated low, or none is ranked, the pointwise head stands in.
    found = [
        _negative_sampling(ridge, examples.sampled) if len(examples.sampled) else pointwise,
        pointwise,
        _pairwise(ridge, examples.ranked) if len(examples.ranked) else pointwise,
    ]
    own, borrowed, bias = np.split(np.stack(found), [len(scale), -1], axis=1)
    held_out *= [credit(exchange) for exchange in examples.exchanges]
    unrated = examples.sound[np.isnan(examples.ratings[examples.sound])]
    sound = held_out[next((rows for rows in (unrated, examples.sound) if len(rows)), slice(None))]
    state = {"weight": own + borrowed @ summaries.T, "bias": bias[:, 0]}
    state |= {"centre": centre, "scale": scale, "sound": np.quantile(sound, SHARES)}
    heads = Heads()
    heads.load_state_dict({name: torch.from_numpy(value) for name, value in state.items()})
    return Fit(heads, held_out)


class _Ridge(NamedTuple):
    """A head is its weights, and then its bias."""

    inputs: np.ndarray
    penalty: float

    def fit(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """With `rows` of shape (n, 2), it fits their differences, and has no bias."""
        from sklearn.linear_model import Ridge  # slow to import, and only fitting needs it

        single = rows.ndim == 1
        inputs = self.inputs[rows] if single else self.inputs[rows[:, 0]] - self.inputs[rows[:, 1]]
        found = Ridge(self.penalty, fit_intercept=single, copy_X=False).fit(inputs, targets)
        return np.append(found.coef_, found.intercept_).astype(np.float32)

    def outputs(self, head: np.ndarray) -> np.ndarray:
        return self.inputs @ head[:-1] + head[-1]


def _pointwise(ridge: _Ridge, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 5. The link is fitted to held-out outputs, so a new pair's score is a fair level."""
    levels, known = examples.levels, ~np.isnan(examples.levels)
    folds = np.random.default_rng(0).permutation(examples.dialogues.max() + 1) % FOLDS
    folds, held_out = folds[examples.dialogues], np.zeros(len(levels))
    for fold in np.unique(folds):
        seen = np.flatnonzero(known & (folds != fold))
        held_out[folds == fold] = ridge.outputs(ridge.fit(seen, levels[seen]))[folds == fold]
    slope, shift = _link(held_out[known], levels[known])
    head = ridge.fit(np.flatnonzero(known), levels[known])
    return _linked(head, slope, shift), expit(slope * held_out + shift)


def _negative_sampling(ridge: _Ridge, sampled: np.ndarray) -> np.ndarray:
    """Eq. 4. Its odds are even for a response that is as likely true as wrong."""
    rows = np.unique(sampled)
    head = ridge.fit(rows, np.isin(rows, sampled[:, 0]).astype(np.float32))
    outputs = ridge.outputs(head)[sampled]
    return _linked(head, *_link(outputs.ravel(), np.tile([1.0, 0.0], len(sampled))))


def _pairwise(ridge: _Ridge, ranked: np.ndarray) -> np.ndarray:
    """Eq. 6. Only the order is known, so the logits are standardised."""
    ranked = ranked[:: len(ranked) // _MOST_RANKED + 1]
    head = ridge.fit(ranked, np.ones(len(ranked)))
    outputs = ridge.outputs(head)[ranked]
    spread = max(outputs.std(), 1e-6)
    return _linked(head, 1 / spread, -outputs.mean() / spread)


def _link(outputs: np.ndarray, levels: np.ndarray) -> tuple[float, float]:
    """Logistic regression to levels in [0, 1]. It may flatten a head, and never turns it round."""
    from sklearn.linear_model import LogisticRegression

    classes, weights = np.repeat([1, 0], len(levels)), np.append(levels, 1 - levels) + 1e-3
    found = LogisticRegression(C=100).fit(np.tile(outputs, 2)[:, None], classes, weights)
    slope = max(found.coef_.item(), 1.0)
    return slope, found.intercept_.item() + (found.coef_.item() - slope) * float(outputs.mean())


def _linked(head: np.ndarray, slope: float, shift: float) -> np.ndarray:
    return np.append(head[:-1] * slope, head[-1] * slope + shift)


def _prior_directions(prior: Heads | None, inputs: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(features, scorers or 0): from standardised inputs to the prior's logits, emphasised."""
    if prior is None:
        return np.zeros((len(scale), 0), np.float32)
    directions = ((prior.weight * prior.scale).detach().numpy() / scale).T
    return directions * _PRIOR_EMPHASIS / (inputs @ directions).std(0).clip(min=1e-6)
