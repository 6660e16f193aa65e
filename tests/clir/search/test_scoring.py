"""Fields and groups, against a second computation from bm25s."""

import json
import random

import bm25s
import numpy as np
import pytest
import torch

from mlcl_plugins.clir.forest.packed import ForestBuilder, Names
from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.clir.search.scoring import OPENING_TERMS, STRUCTURED, Scoring
from mlcl_plugins.clir.tuning.losses import expected_terms, listwise_loss, term_weights
from mlcl_plugins.clir.tuning.queries import Batcher, Judgements, group_total
from mlcl_plugins.text.analyser import Analyser

GROUPS = [{"w1": 0.7, "w2": 0.2, "w5": 0.1}, {"w3": 1.0}, {"w4": 0.5, "w9": 0.5}]


def words(chance, most):
    return [f"w{int(chance.paretovariate(0.9))}" for _ in range(chance.randint(1, most))]


CHANCE = random.Random(0)
DOCUMENTS = [(words(CHANCE, 4) if n % 3 else [], words(CHANCE, 200)) for n in range(40)]


def bm25(texts, word):
    """As Lucene has it for a field, which only the documents that have it share."""
    peer, values = bm25s.BM25(k1=1.2, b=0.75, method="lucene"), np.zeros(len(texts))
    peer.index([text for text in texts if text], show_progress=False)
    values[[bool(text) for text in texts]] = peer.get_scores([word])
    return values


def by_hand(scoring):
    fields = [
        (1, [title + text for title, text in DOCUMENTS]),
        (scoring.title, [title for title, _ in DOCUMENTS]),
        (scoring.opening, [title + text[:OPENING_TERMS] for title, text in DOCUMENTS]),
    ]
    total = 0
    for group in GROUPS:
        own = np.array([p * sum(w * bm25(f, word) for w, f in fields) for word, p in group.items()])
        total += own.max(0) + scoring.tie_breaker * (own.sum(0) - own.max(0))
    return total


@pytest.fixture
def index(tmp_path, write, monkeypatch):
    monkeypatch.setattr("mlcl_plugins.clir.search.indexing._CHUNK_WORDS", 700)
    rows = (
        json.dumps({"id": f"d{n}", "title": " ".join(title), "text": " ".join(text)})
        for n, (title, text) in enumerate(DOCUMENTS)
    )
    build_index(write("c.jsonl", *rows), tmp_path / "index", Analyser(), scoring=STRUCTURED)
    return Index(tmp_path / "index")


@pytest.mark.parametrize("scoring", [STRUCTURED, Scoring(0, 2, 0.1, 0), Scoring()])
def test_fields_and_groups_add_up_as_defined(index, scoring):
    rows = [(index.terms[w], p, n) for n, group in enumerate(GROUPS) for w, p in group.items()]
    terms, weights, groups = map(np.array, zip(*random.Random(0).sample(rows, 6), strict=True))
    query = Query(terms, weights, groups, scoring.tie_breaker)
    assert index.scored_by(scoring).scores(query) == pytest.approx(by_hand(scoring), rel=1e-5)


def test_a_vague_word_gives_back_some_of_what_the_root_gave_it():
    """One word has a single translation, one has four, and the last is not used."""
    counts, groups = np.array([1, 0.25, 0.25, 0.25, 0.25, 0]), np.array([0, 1, 1, 1, 1, 2])
    for power, each in ((0, 0.5), (0.5, 0.5 / 2**0.5), (1, 0.25)):
        scoring = Scoring(ambiguity_power=power, count_power=0.5)
        expected = pytest.approx([1, *[each] * 4, 0], abs=1e-4)
        assert scoring.term_weights(counts, group_total(groups)) == expected
        assert term_weights(torch.from_numpy(counts), groups, scoring).numpy() == expected


def test_the_loss_sees_the_same_scores_and_has_their_gradient(index):
    names, builder, nodes = Names(), ForestBuilder("test"), []
    for number, group in enumerate(GROUPS):
        for word, chance in group.items():
            builder.add_edge([names.words[word]], {0: np.log(chance)}, [names.words[f"s{number}"]])
        nodes.append(builder.close_node())
    builder.add_edge(nodes, {})
    builder.close_node()
    batch = Batcher(index, names.words).batch([[builder.finish()]])
    counts, groups = expected_terms(torch.ones(1, dtype=torch.float64), batch)
    judged, documents = [Judgements.of({"d0": 1}, index)], [np.arange(len(DOCUMENTS))]

    def loss(values):
        return listwise_loss(counts, groups, Scoring(0, *values), batch, judged, documents)

    values = torch.tensor([1.5, 0.2, 0.6], dtype=torch.float64, requires_grad=True)
    scores = by_hand(Scoring(0, *values.tolist()))
    assert loss(values).item() == pytest.approx(np.log(np.exp(scores).sum()) - scores[0], rel=1e-5)
    assert torch.autograd.gradcheck(loss, values)
