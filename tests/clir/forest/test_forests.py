"""The dynamic programmes, the proxy and the losses, against enumeration of small forests."""

import itertools
import json
import math
import random
from collections import Counter

import bm25s
import numpy as np
import pytest
import torch
from scipy.special import logsumexp, softmax

from mlcl_plugins.clir.forest.kbest import as_list, best_texts, k_best
from mlcl_plugins.clir.forest.packed import ForestBuilder, Names, chain
from mlcl_plugins.clir.forest.programme import count_derivations, edge_scores, infer, log_partition
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.clir.search.scoring import PLAIN
from mlcl_plugins.clir.tuning.losses import (
    documents_to_rank,
    expected_terms,
    listwise_loss,
    structured_loss,
)
from mlcl_plugins.clir.tuning.pairs import Pairing
from mlcl_plugins.clir.tuning.proxy import Proxy, fear, hope, oracle, relevance_levels
from mlcl_plugins.clir.tuning.queries import Batcher, Judgements
from mlcl_plugins.text.analyser import Analyser

WORDS = ["", "red", "dog", "cat", "runs", "nowhere"]
DOCUMENTS = ["red dog", "dog dog runs far", "cat runs", "red red cat sleeps here", "bird"]
GRADES = {"d0": 2, "d1": 1, "d3": 1, "d4": 0}
SEEDS = range(25)


def make_names():
    names = Names()
    names.words.extend(WORDS)
    names.features.extend("fgh")
    return names


def random_forest(seed):
    """A forest and all its derivations as (words, features, edges). Children may be shared."""
    rng = random.Random(seed)
    builder, derivations, edge = ForestBuilder("test"), [], 0
    for node in range(rng.randint(2, 5)):
        own = []
        for _ in range(rng.randint(0 if node == 0 else 1, 3)):
            children = [~rng.randrange(node) for _ in range(rng.randint(1, 2) if node else 0)]
            if math.prod(len(derivations[~child]) for child in children) > 60:
                children = [~0]
            symbols = children + [rng.randrange(len(WORDS)) for _ in range(rng.randint(0, 2))]
            rng.shuffle(symbols)
            values = np.float32([rng.gauss(0, 1) for _ in range(3)]).astype(float)
            builder.add_edge(symbols, dict(enumerate(values)))
            options = [derivations[~s] if s < 0 else [([WORDS[s]], 0, [])] for s in symbols]
            for parts in itertools.product(*options):
                words = [word for part in parts for word in part[0] if word]
                edges = [edge, *(e for part in parts for e in part[2])]
                own.append((words, values + sum(part[1] for part in parts), edges))
            edge += 1
        builder.close_node()
        derivations.append(own or [([], np.zeros(3), [])])
    return builder.finish(), derivations[-1], np.array([rng.gauss(0, 1) for _ in range(3)])


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    lines = [json.dumps({"_id": f"d{n}", "text": text}) for n, text in enumerate(DOCUMENTS)]
    (folder / "corpus").write_text("\n".join(lines))
    build_index(folder / "corpus", folder / "index", Analyser("und"))
    return Index(folder / "index")


@pytest.fixture(scope="module")
def bm25():
    """Another implementation's scores of a whole string."""
    peer = bm25s.BM25(k1=1.2, b=0.75, method="lucene")
    peer.index([text.split() for text in DOCUMENTS], show_progress=False)
    return lambda words: peer.get_scores(words).astype(float) if words else np.zeros(5)


def proxy_of(scores):
    return 0.7 * scores[0] + 0.3 * (scores[1] + scores[3]) / 2


@pytest.mark.parametrize("seed", SEEDS)
def test_viterbi_and_inside_outside(seed):
    forest, derivations, weights = random_forest(seed)
    totals = np.array([features @ weights for _, features, _ in derivations])
    uses = np.array([np.bincount(e, minlength=forest.num_edges) for _, _, e in derivations])
    scores, goal = edge_scores(forest, weights), np.array([forest.num_nodes - 1], np.int32)

    assert count_derivations(forest) == len(derivations)
    best = infer(forest, scores, goal, viterbi=True)
    assert best.inside[-1] == pytest.approx(totals.max())
    assert best.counts == pytest.approx(uses[totals.argmax()])
    assert log_partition(forest, scores) == pytest.approx(logsumexp(totals))
    assert infer(forest, scores, goal, viterbi=False).counts == pytest.approx(
        softmax(totals) @ uses
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_k_best(seed):
    forest, derivations, weights = random_forest(seed)
    scores = edge_scores(forest, weights)
    ranked = sorted(((" ".join(w), h @ weights) for w, h, _ in derivations), key=lambda d: d[1])
    totals = [score for _, score in ranked[::-1]]
    for k in (1, 7, 10**6):
        found = k_best(forest, scores, k, unique=False)
        assert found.scores == pytest.approx(totals[:k])
        assert edge_scores(as_list(forest, found), weights) == pytest.approx(totals[:k], abs=1e-4)
    assert dict(best_texts(forest, scores, make_names(), 10**6)) == pytest.approx(dict(ranked))
    top = [score for _, score in best_texts(forest, scores, make_names(), 4)]
    assert top == pytest.approx(sorted(dict(ranked).values(), reverse=True)[:4])


@pytest.mark.parametrize("seed", SEEDS)
def test_proxy_hope_fear_oracle_and_both_losses(seed, index, bm25):
    forest, derivations, weights = random_forest(seed)
    model = np.array([features @ weights for _, features, _ in derivations])
    proxy = np.array([proxy_of(bm25(words)) for words, _, _ in derivations])
    delta = proxy.max() - proxy
    batch = Batcher(index, make_names().words).batch([[forest]])
    gains = Proxy([1, 2], [0.3, 0.7]).gains(batch, [Judgements.of(GRADES, index)])
    scores = edge_scores(forest, weights)

    assert [gains[edges].sum() for _, _, edges in derivations] == pytest.approx(proxy, abs=1e-5)
    assert hope(batch, scores, gains) @ scores == pytest.approx(model[(model - delta).argmax()])
    assert fear(batch, scores, gains) @ scores == pytest.approx(model[(model + delta).argmax()])
    ideal = model[delta < 1e-6].max()
    assert oracle(batch, scores, gains) @ scores == pytest.approx(ideal)
    for ramp, subtracted in ((False, ideal), (True, (model - delta).max())):
        loss = structured_loss(torch.tensor(weights), batch, gains, ramp=ramp)
        assert loss.item() == pytest.approx((model + delta).max() - subtracted, abs=1e-5)


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_listwise_loss_and_its_gradient(seed, index, bm25):
    cases = [random_forest(seed), random_forest(seed + 100)]
    weights = torch.tensor(cases[0][2], requires_grad=True)
    batch = Batcher(index, make_names().words).batch([[forest] for forest, _, _ in cases])
    judged = [Judgements.of(GRADES, index), Judgements.of({"d2": 1}, index)]
    documents = [np.array([0, 1, 3, 2, 4]), np.array([2, 0, 1])]

    def loss(weights, factors):
        counts, groups = expected_terms(weights, batch)
        return listwise_loss(counts * factors, groups, PLAIN, batch, judged, documents)

    expected = 0
    targets = ([0.6, 0.2, 0.2, 0, 0], [1, 0, 0])
    for (_, derivations, _), listed, target in zip(cases, documents, targets, strict=True):
        posterior = softmax([features @ cases[0][2] for _, features, _ in derivations])
        scores = (posterior @ np.array([bm25(words) for words, _, _ in derivations]))[listed]
        expected -= target @ (scores - logsumexp(scores))
    factors = torch.ones(len(batch.terms), dtype=torch.float64, requires_grad=True)
    assert loss(weights, factors).item() == pytest.approx(expected, abs=1e-5)
    assert torch.autograd.gradcheck(loss, (weights, factors))
    assert torch.autograd.gradcheck(
        lambda w: structured_loss(w, batch, np.arange(batch.forest.num_edges) / 7, ramp=True),
        weights,
    )


def test_negatives_are_the_top_results_that_are_not_relevant(index):
    builder = ForestBuilder("test")
    builder.add_edge([WORDS.index("red"), WORDS.index("dog")], {})
    builder.close_node()
    batch = Batcher(index, make_names().words).batch([[builder.finish()]])
    judged = [Judgements.of({"d4": 1, "d0": 2}, index)]
    assert documents_to_rank(index, batch.queries(np.ones(2)), judged, 1)[0].tolist() == [0, 4, 1]


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_pair_features_count_cooccurrences_and_change_nothing_else(seed):
    forest, derivations, weights = random_forest(seed)
    names = make_names()
    paired = Pairing(Analyser(), Analyser(), names).add(forest, "roter Hund")
    extra = {"pair:hund~dog": 3.0, "pair:roter~dog": 1.0, "pair:roter~red": -5.0}
    vector = np.array([*weights, *(extra.get(name, 0) for name in names.features.strings[3:])])
    expected = [
        features @ weights + 2 * Counter(words)["dog"] - 2.5 * Counter(words)["red"]
        for words, features, _ in derivations
    ]
    found = k_best(paired, edge_scores(paired, vector), 10**6, unique=False)
    assert found.scores == pytest.approx(sorted(expected, reverse=True))


def test_a_chain_joins_translations_in_order():
    (first, firsts, weights), (second, seconds, _) = random_forest(1), random_forest(2)
    joined = chain([first, second], [1, 0, 1])
    best = [max(each, key=lambda d: d[1] @ weights)[0] for each in (seconds, firsts, seconds)]
    assert count_derivations(joined) == len(firsts) * len(seconds) ** 2
    text = best_texts(joined, edge_scores(joined, weights), make_names(), 1)[0][0]
    assert text.split() == [word for words in best for word in words]


def test_a_lattice_far_deeper_than_any_stack(write, inspect):
    (row,) = inspect(write("deep", "(" + "(('a',-1,1),('b',-2,1),)," * 5000 + ")"))
    assert row["derivations"] == 2**5000
    assert row["log_z"] == pytest.approx(5000 * math.log(math.exp(-1) + math.exp(-2)))
    assert row["translation"] == " ".join("a" * 5000)


@pytest.mark.parametrize(
    ("grades", "levels"),
    [([1, 2, 2], [1, 2]), (range(1, 10), [1, 4, 7]), ([1] * 50 + [2, 3, 90], [1, 2, 3])],
)
def test_many_grades_become_three_levels(grades, levels):
    grades = np.array(grades)
    assert relevance_levels([Judgements(grades, grades, grades)]) == levels
