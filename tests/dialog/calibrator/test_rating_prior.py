import numpy as np
import pytest
import torch

from mlcl_plugins.dialog.calibrator.network import RankCalibrator
from mlcl_plugins.dialog.calibrator.rating_prior import QUERY, RESPONSE, RatingPrior, balanced_folds
from mlcl_plugins.dialog.data.tokens import EOS, PAD, Pairs, Ragged

GOOD, BAD, WORDS, COUNT = 4, 5, 60, 400
ROWS = np.arange(COUNT)


def random_pairs(random, first_words):
    def side(firsts):
        return Ragged.of([first, *random.integers(6, WORDS, 3), EOS] for first in firsts)

    return Pairs(side(random.integers(6, WORDS, COUNT)), side(first_words))


def predicted(prior, pairs, *, training=False):
    """The change in rating that the prior expects of each pair."""
    folds = torch.from_numpy(pairs.folds(ROWS) * training)
    prior.train(training)
    shifts = sum(
        prior(torch.from_numpy(tokens.padded(ROWS)), side, folds)
        for side, tokens in ((QUERY, pairs.queries), (RESPONSE, pairs.responses))
    )
    return (shifts[:, 1] / prior.slopes[1]).numpy()


@pytest.fixture
def planted():
    """One word decides between the ratings 0.25 and 0.75."""
    random = np.random.default_rng(0)
    first_words = random.choice([GOOD, BAD], COUNT)
    return random_pairs(random, first_words), np.where(first_words == GOOD, 0.75, 0.25)


def test_a_planted_word_is_found_in_unseen_pairs(planted):
    prior = RatingPrior()
    prior.fit(*planted)
    unseen = random_pairs(np.random.default_rng(1), [GOOD, BAD] * (COUNT // 2))
    assert predicted(prior, unseen) == pytest.approx([0.25, -0.25] * (COUNT // 2), abs=0.08)


def test_in_training_a_pair_meets_weights_that_never_saw_its_rating(planted):
    pairs, quality = planted
    changed = quality.copy()
    changed[[0, 1]] = 0, quality[0] + quality[1]  # the same mean
    priors = RatingPrior(), RatingPrior()
    for prior, ratings in zip(priors, (quality, changed), strict=True):
        prior.fit(pairs, ratings)
    before, after = (predicted(prior, pairs, training=True)[0] for prior in priors)
    assert after == pytest.approx(before, abs=1e-5)
    before, after = (predicted(prior, pairs)[0] for prior in priors)
    assert after < before - 0.02


def test_padding_changes_nothing(planted):
    prior = RatingPrior()
    prior.fit(*planted)
    alone, padded = torch.tensor([[GOOD, 9, EOS]]), torch.tensor([[GOOD, 9, EOS, PAD, PAD]])
    folds = torch.zeros(1, dtype=torch.long)
    torch.testing.assert_close(prior(padded, RESPONSE, folds), prior(alone, RESPONSE, folds))


@pytest.mark.parametrize(
    "quality", [np.full(COUNT, np.nan), np.ones(COUNT), np.where(ROWS < 99, ROWS % 2, np.nan)]
)
def test_without_enough_differing_ratings_the_cnns_stand_alone(planted, quality):
    prior = RatingPrior()
    prior.fit(planted[0], quality)
    logits = torch.tensor([[0.5, -1.0, 2.0]])
    shifts = prior(torch.tensor([[GOOD, EOS]]), RESPONSE, torch.zeros(1, dtype=torch.long))
    assert torch.equal(prior.combine(logits, shifts), logits)


@pytest.mark.parametrize("rated", [COUNT, 128])
def test_a_file_sorted_by_rating_does_not_turn_the_prior_round(rated):
    """The ratings are noise. A fit without the lowest quarter would predict it too high."""
    quality = np.where(rated > ROWS, ROWS / rated, np.nan)
    folds = balanced_folds(quality)
    assert np.bincount(folds[:rated]).tolist() == pytest.approx([rated / 4] * 4, abs=4)
    pairs = random_pairs(np.random.default_rng(0), [GOOD] * COUNT)
    pairs, prior = Pairs(pairs.queries, pairs.responses, folds), RatingPrior()
    prior.fit(pairs, quality)
    held_out = predicted(prior, pairs, training=True)
    assert np.corrcoef(held_out[:rated], quality[:rated])[0, 1] > -0.3


def test_a_fresh_fit_outranks_a_stored_one_which_outranks_none(planted):
    rated, unrated = (RankCalibrator(WORDS, dim=8, filters=4, dropout=0) for _ in range(2))
    rated.prior.fit(*planted)
    expected = predicted(rated.prior, planted[0])
    rated.load_state_dict(unrated.state_dict())
    assert predicted(rated.prior, planted[0]) == pytest.approx(expected)
    unrated.load_state_dict(rated.state_dict())
    assert predicted(unrated.prior, planted[0], training=True) == pytest.approx(expected)

    unrated.load_state_dict({k: v for k, v in rated.state_dict().items() if "prior." not in k})
    assert not any(buffer.any() for buffer in unrated.prior.buffers())
