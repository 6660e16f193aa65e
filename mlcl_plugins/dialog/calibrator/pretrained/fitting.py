"""The heads in closed form: ridge regression to the targets of Eq. 4 to 6, then a logistic link.

With a few thousand pairs for as many features, a strong penalty matters more than the loss does.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from mlcl_plugins.dialog.calibrator.pretrained.ceiling import ceiling
from mlcl_plugins.dialog.calibrator.pretrained.examples import Examples
from mlcl_plugins.dialog.calibrator.pretrained.features import Features
from mlcl_plugins.dialog.calibrator.pretrained.heads import SHARES, Heads

FOLDS = 5
# Times the features' summed variance. They are right where it explains 1/2, 1/5 and 1/17.
_PENALTIES = (1.0, 4.0, 16.0)
_PRIOR_EMPHASIS = 20.0
_MOST_RANKED = 20_000
_LEAST_INSULTS = 100
_CIVIL_DEVIATIONS = 4.0
_STEEPNESS = 4.0  # of an insult's log-odds, for each of those deviations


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
    penalties = np.multiply(_PENALTIES, float((features.emphasis**2).sum()))
    ridge, outputs = _cross_validated(inputs, penalties, examples)

    pointwise, held_out = _pointwise(ridge, examples, outputs)
    # Where every pair is rated low, or none is ranked, the pointwise head stands in.
    found = [
        _negative_sampling(ridge, examples.sampled) if len(examples.sampled) else pointwise,
        pointwise,
        _pairwise(ridge, examples.ranked) if len(examples.ranked) else pointwise,
    ]
    own, borrowed, bias = np.split(np.stack(found), [len(scale), -1], axis=1)
    state = {"weight": own + borrowed @ summaries.T, "bias": bias[:, 0], "centre": centre}
    insult = _carried_over(prior, centre, scale) if prior else _insults(ridge, examples.insults)
    state |= {"scale": scale, "insult": insult, "sound": SHARES}
    heads = Heads()
    heads.load_state_dict({name: torch.from_numpy(value) for name, value in state.items()})

    held_out *= heads.civility(torch.from_numpy(features.joined())).numpy()
    held_out = held_out.clip(max=[ceiling(exchange) for exchange in examples.exchanges])
    unrated = examples.sound[np.isnan(examples.ratings[examples.sound])]
    sound = held_out[next((rows for rows in (unrated, examples.sound) if len(rows)), slice(None))]
    heads.sound.copy_(torch.from_numpy(np.quantile(sound, SHARES)))
    return Fit(heads, held_out)


class _Ridge(NamedTuple):
    """A head is its weights, and then its bias."""

    inputs: np.ndarray
    penalty: float

    def fit(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """With `rows` of shape (n, 2), it fits their differences, and has no bias."""
        from sklearn.linear_model import Ridge  # slow to import, and only fitting needs it

        single = rows.ndim == 1
        inputs = self.inputs[rows] if single else self.inputs[rows[:, 0]] - self.inputs[rows[:, 1]]
        found = Ridge(self.penalty, fit_intercept=single, copy_X=False)
        found.fit(inputs, targets, None if weights is None else weights / weights.mean())
        return np.append(found.coef_, found.intercept_).astype(np.float32)

    def outputs(self, head: np.ndarray) -> np.ndarray:
        return self.inputs @ head[:-1] + head[-1]


def _cross_validated(
    inputs: np.ndarray, penalties: np.ndarray, examples: Examples
) -> tuple[_Ridge, np.ndarray]:
    """The ridge that best predicts the levels of held-out dialogues, and its outputs there."""
    from sklearn.linear_model import Ridge

    levels, weights, known = examples.levels, examples.weights, ~np.isnan(examples.levels)
    folds = np.random.default_rng(0).permutation(examples.dialogues.max() + 1) % FOLDS
    folds, held_out = folds[examples.dialogues], np.zeros((len(levels), len(penalties)))
    for fold in np.unique(folds):
        seen = known & (folds != fold)
        targets = np.tile(levels[seen, None], len(penalties))  # one for each penalty
        found = Ridge(penalties, copy_X=False)
        found.fit(inputs[seen], targets, weights[seen] / weights[seen].mean())
        held_out[folds == fold] = found.predict(inputs[folds == fold])
    best = np.argmin(weights[known] @ (held_out[known] - levels[known, None]) ** 2)
    return _Ridge(inputs, float(penalties[best])), held_out[:, best]


def _pointwise(
    ridge: _Ridge, examples: Examples, held_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 5. The link is fitted to held-out outputs, so a new pair's score is a fair level."""
    levels, weights, known = examples.levels, examples.weights, ~np.isnan(examples.levels)
    slope, shift = _link(held_out[known], levels[known], weights[known])
    head = ridge.fit(np.flatnonzero(known), levels[known], weights[known])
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


def _insults(ridge: _Ridge, insults: np.ndarray) -> np.ndarray:
    """Its odds are even where a response is too far out to be one of the civil ones."""
    rows = np.arange(len(ridge.inputs))
    if len(insults) < _LEAST_INSULTS:
        return np.append(np.zeros_like(ridge.inputs[0]), -30)  # never
    head = ridge.fit(rows, np.isin(rows, insults).astype(np.float32))
    civil = np.delete(ridge.outputs(head), insults)
    slope = _STEEPNESS / max(civil.std(), 1e-6)
    return _linked(head, slope, -slope * (civil.mean() + _CIVIL_DEVIATIONS * civil.std()))


def _carried_over(prior: Heads, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The prior's head for insults, on inputs with this centre and scale."""
    weights = (prior.insult[:-1] * prior.scale).numpy()
    return np.append(
        weights / scale, prior.insult[-1].item() + weights @ (centre - prior.centre.numpy())
    )


def _link(
    outputs: np.ndarray, levels: np.ndarray, weights: np.ndarray | float = 1
) -> tuple[float, float]:
    """Logistic regression to levels in [0, 1]. It may flatten a head, and never turns it round."""
    from sklearn.linear_model import LogisticRegression

    classes = np.repeat([1, 0], len(levels))
    shares = np.append(levels * weights, (1 - levels) * weights) + 1e-3
    found = LogisticRegression(C=100).fit(np.tile(outputs, 2)[:, None], classes, shares)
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
