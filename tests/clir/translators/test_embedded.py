"""The embedded translator's lexicon and language model."""

import math

import numpy as np
import pytest

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.translators.bigrams import learn_bigrams, log_probability
from mlcl_plugins.clir.translators.lexicon import learn_lexicon
from mlcl_plugins.clir.translators.model_one import Texts


def test_the_lexicon_is_model_1():
    rng = np.random.default_rng(0)
    source, target = ([rng.integers(6, size=rng.integers(1, 6)) for _ in range(30)] for _ in "st")
    null = np.bincount(np.concatenate(target)) / len(np.concatenate(target))
    table = np.tile(null, (6, 1))
    for _ in range(5):
        counts, alone = np.zeros((6, 6)), np.zeros(6)
        for given, generated in zip(source, target, strict=True):
            for word in generated:
                shares = 0.8 * table[given, word] / len(given)
                total = shares.sum() + 0.2 * null[word]
                np.add.at(counts[:, word], given, shares / total)
                alone[word] += 0.2 * null[word] / total
        table, null = counts / counts.sum(axis=1, keepdims=True), alone / alone.sum()
    names = list("012345")
    lexicon = learn_lexicon(
        Texts.of(source), Texts.of(target), names, names, width=6, unaligned=0.2, diagonal=0
    )
    found = {(f, e): math.exp(p) for f, rows in lexicon.entries.items() for e, p, _, _ in rows}
    assert found == pytest.approx({(f, e): table[int(f), int(e)] for f, e in found}, rel=1e-3)
    assert len(found) == (table >= 0.002).sum()


def test_the_language_model_sums_to_one():
    model = learn_bigrams(Texts.of([[2, 3, 2], [3], [2, 2, 4]]), 5)
    for before in range(5):
        assert sum(math.exp(log_probability(model, before, w)) for w in range(5)) == pytest.approx(
            1
        )
    assert log_probability(model, 3, 2) > log_probability(model, 3, 4)


def test_the_translator_splits_compounds_and_copies_names(shop):
    words = Retriever(shop.data).weighted_words("Messingschalter pliers")
    assert {"brass", "pliers"} <= set(words)


def test_a_table_in_single_precision_gives_the_same_lexicon(monkeypatch):
    source, target = Texts.of([[0, 1, 1], [1, 2], [0]]), Texts.of([[0, 1], [2, 1, 1], [0, 0]])

    def learn():
        return learn_lexicon(source, target, "fgh", "abc", width=3, unaligned=0.1, diagonal=30)

    double = learn()
    assert {word: math.exp(n) for word, _, _, n in double.entries["g"]}["b"] == pytest.approx(
        2, 1e-3
    )
    monkeypatch.setattr("mlcl_plugins.clir.translators.model_one._MAX_PAIRS_IN_DOUBLE", 0)
    assert learn() == double
