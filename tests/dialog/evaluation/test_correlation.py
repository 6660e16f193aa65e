import numpy as np
from pytest import approx
from scipy.stats import spearmanr

from mlcl_plugins.dialog.evaluation.correlation import estimate, resampled, spearman


def test_spearman_and_its_partial_form_match_the_textbook():
    random = np.random.default_rng(0)
    length = random.integers(9, size=200)
    scores, ratings = length + random.integers(5, size=(2, 200))
    (_, both, first), (_, _, second), _ = spearmanr([scores, ratings, length], axis=1).statistic
    assert spearman(scores, ratings) == approx(both)
    partial = (both - first * second) / np.sqrt((1 - first**2) * (1 - second**2))
    assert spearman(scores, ratings, length) == approx(partial)
    assert spearman(np.ones(200), ratings) == 0


def test_copies_within_a_dialogue_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=100)
    found = estimate(resampled(np.mean, np.tile(np.arange(100), 9), np.tile(values, 9)))
    assert found.value == approx(values.mean())
    assert found.high - found.low == approx(2 * 1.96 * values.std() / 10, rel=0.15)
