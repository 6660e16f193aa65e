import re

import numpy as np
import torch
from pytest import approx
from scipy.stats import spearmanr

from mlcl_plugins.dialog.calibrator.pretrained.examples import RatedPair, examples_of, thinned
from mlcl_plugins.dialog.calibrator.pretrained.features import Features
from mlcl_plugins.dialog.calibrator.pretrained.fitting import fit_heads
from mlcl_plugins.dialog.data.exchanges import Exchange


def rated(ratings, dialogues):
    pairs = zip(ratings, dialogues, strict=True)
    labelled = [RatedPair(Exchange(f"q{n}", f"r{n}"), str(d), r) for n, (r, d) in enumerate(pairs)]
    return examples_of(labelled, most=0)


def features(units):
    return Features(units[:, :0], units, units[:, :0])


def test_the_heads_find_a_linear_rating():
    units = np.random.default_rng(0).normal(3, 2, size=(700, 8)).astype(np.float32)
    ratings = 1 / (1 + np.exp((units[:, 1] - units[:, 0]) / 3))
    fit = fit_heads(rated(ratings[:600], range(600)), features(units[:600]))
    scores = fit.heads(torch.from_numpy(units[600:]), torch.ones(100)).sigmoid().detach().numpy()
    assert scores[:, 1] == approx(ratings[600:], abs=0.05)
    assert spearmanr(scores[:, 2], ratings[600:]).statistic > 0.98
    assert fit.heads.sound[100] == approx(np.median(ratings[ratings >= 0.5]), abs=0.03)


def test_held_out_scores_know_nothing_of_their_dialogue():
    random, dialogues = np.random.default_rng(0), np.arange(1200) // 8
    units = random.normal(size=(150, 200)).astype(np.float32)[dialogues]
    ratings = random.random(150)[dialogues]
    fit = fit_heads(rated(ratings, dialogues), features(units))
    seen = fit.heads.logits(torch.from_numpy(units))[:, 1].detach()
    assert spearmanr(seen, ratings).statistic > 0.8
    assert spearmanr(fit.held_out, ratings).statistic < 0.2


def test_an_echo_has_a_ceiling_and_a_poor_one_keeps_its_own_score():
    units = np.linspace(-3, 3, 200, dtype=np.float32)[:, None]
    heads = fit_heads(rated(1 / (1 + np.exp(-units[:, 0])), range(200)), features(units)).heads
    ends = torch.from_numpy(units[[0, -1]])
    free, capped = (heads(ends, torch.full((2,), top))[:, 1].sigmoid().tolist() for top in (1, 0.4))
    assert free[0] < 0.1 < 0.9 < free[1] and capped == approx([free[0], 0.4])


def test_a_prior_makes_a_few_ratings_enough():
    random = np.random.default_rng(0)
    units = random.normal(size=(2000, 300)).astype(np.float32)
    ratings = 1 / (1 + np.exp(units @ random.normal(size=300) / 17))
    prior = fit_heads(rated(ratings[300:], range(1700)), features(units[300:])).heads

    def agreement(**options):
        heads = fit_heads(rated(ratings[:40], range(40)), features(units[:40]), **options).heads
        logits = heads.logits(torch.from_numpy(units[40:300]))[:, 1].detach()
        return spearmanr(logits, ratings[40:300]).statistic

    assert agreement() < 0.5 < 0.8 < agreement(prior=prior)


def test_an_insult_loses_its_score_also_after_a_fit_that_has_met_none():
    pairs = [RatedPair(Exchange(f"q{n}", f"r{n}"), str(n)) for n in range(900)]
    examples, random = examples_of(pairs), np.random.default_rng(0)
    units = random.normal(size=(len(examples.exchanges), 8)).astype(np.float32)
    units[examples.insults, 0] += 8
    first = fit_heads(examples, features(units)).heads
    other = (units[:50] * 2 + 1, random.random(50))
    second = fit_heads(rated(other[1], range(50)), features(other[0]), prior=first).heads
    civil = first.civility(torch.from_numpy(units))
    assert civil[examples.insults].max() < 0.2 and civil[:900].median() > 0.99
    assert second.civility(torch.from_numpy(units)) == approx(civil, abs=1e-4)


def test_a_swap_is_never_the_pairs_own_response_nor_its_neighbours():
    pairs = [
        RatedPair(Exchange(f"d{d} t{t}", f"d{d} t{t + 1}"), str(d))
        for d in range(9)
        for t in range(6)
    ]
    examples = examples_of(pairs)
    wrong = [examples.exchanges[n] for n in examples.sampled[:, 1]]
    swaps = [
        (e.query.split(), e.response.split()) for e in wrong if re.fullmatch(r"d. t.", e.response)
    ]
    gaps = [int(r[1][1]) - int(q[1][1]) for q, r in swaps if q[0] == r[0]]
    assert len(swaps) == 2 * len(gaps) == 2 * len(pairs)
    assert set(gaps).isdisjoint({0, 1, 2})


def test_thinning_keeps_all_that_people_judged():
    pairs = [RatedPair(Exchange("q", str(n)), "d", np.nan if n % 4 else 1.0) for n in range(40)]
    assert thinned(pairs, most=5) == pairs[::4]
    assert len(thinned(pairs, most=25)) == 25
