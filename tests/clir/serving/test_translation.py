"""Typed queries, against the forests with pair features on which models are tuned."""

import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from clir_fixtures import SAMPLE
from commands import mlcl

from mlcl_plugins.clir.forest.compiling import interpreting
from mlcl_plugins.clir.search.collection import as_sentences
from mlcl_plugins.clir.serving import translation
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.translators.glossary import Rule
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.clir.tuning.searcher import Searcher

ODD = ["", "?!", "Xylophon XK-200", "Stahlzange und Holzhammer. Eine Säge, eine Säge", "steel nut"]
RULES = [
    Rule("Zange", "nut", "pin", "g:1"),
    Rule("Stahl", "steel", "ban", "g:2"),
    Rule("kleine Mutter", "large bolt", "pin", "g:3"),
]


@pytest.fixture(scope="module")
def mixed(shop, tmp_path_factory):
    """A mixture of a dictionary, parallel text and outside candidates."""
    root = tmp_path_factory.mktemp("mixed")
    sources = ["--dictionary", SAMPLE / "dictionary.tsv", "--candidates", shop.candidates]
    sources += [*shop.parallel, "--documents", shop.collection, "--query-lang=de"]
    mlcl("clir", "lattices", shop.root / "queries", *sources, "--out", root / "c")
    folders = ["--candidates", root / "c", "--out", root / "data"]
    mlcl("clir", "prepare", shop.collection, *folders, "--query-lang=de")
    return root / "data"


def random_model(data, **settings):
    """Every feature has a weight, so that a term left out of any score shows."""
    rng = random.Random(0)
    values = {n: data.weights.values.get(n, 0) + rng.gauss(0, 0.5) for n in data.names.features}
    return dataclasses.replace(
        Model.untuned(data),
        weights=dataclasses.replace(data.weights, values=values),
        importance={term: rng.gauss(0, 0.3) for term in data.index.terms},
        log_scale=0.2,
        idf_power=-0.3,
        count_power=0.6,
        grown=data.grown_lexicon(),
        **settings,
    )


def weights(query):
    return dict(zip(query.terms.tolist(), query.weights.tolist(), strict=True))


@pytest.mark.parametrize("glossary", [(), tuple(RULES)], ids=["free", "ruled"])
@pytest.mark.parametrize("posterior", [True, False])
@pytest.mark.parametrize("kind", ["embedded", "mixed"])
def test_the_weights_are_the_tuned_ones(shop, mixed, sample_queries, kind, posterior, glossary):
    data = PreparedData(mixed if kind == "mixed" else shop.data)
    model = random_model(data, posterior=posterior, glossary=glossary)
    searcher, ours = Searcher(data, model), QueryTranslator(model, data.translator(), data.index)
    for number, text in enumerate([*ODD, "eine kleine Mutter aus Stahl", *sample_queries[::4]]):
        ((_, expected),) = searcher.redecode(*as_sentences({"": text}))
        translated = ours.translate(text)
        assert weights(translated.query) == pytest.approx(weights(expected), rel=1e-5), text
        assert ours.untranslated(text) == searcher.untranslated(text)
        if number < 8:
            with interpreting():
                uncompiled = ours.translate(text).query
            assert weights(uncompiled) == pytest.approx(weights(translated.query), rel=1e-9)
        given = "small steel pliers, small saw"
        ((_, expected),) = searcher.from_texts([""], [text], [given])
        found = ours.translate(text, given).query
        assert weights(found) == pytest.approx(weights(expected), rel=1e-5), text


def test_each_weight_is_divided_among_the_words_that_gave_it(mixed):
    data = PreparedData(mixed)
    model = dataclasses.replace(Model.untuned(data, posterior=True), glossary=(RULES[0],))
    translator = QueryTranslator(model, data.translator(), data.index)
    translated = translator.translate("Zange Zange Mutter Stahl 4711")
    words = translated.words()
    shares = {(share.source, share.word): share.weight for share in translated.shares(words)}
    assert shares["Zange", "nut"] == pytest.approx(2, rel=1e-3)
    assert 0 < shares["mutter", "nut"] < 2 and 0.5 < shares["stahl", "steel"] < 2
    assert shares["4711", "4711"] > 0.5 and "4711" not in data.index.terms
    assert sum(shares.values()) == pytest.approx(sum(weight for _, weight in words))


def test_threads_get_the_same_answers_while_words_are_forgotten(
    bundle, sample_queries, monkeypatch
):
    data = Bundle(bundle)
    texts = [f"{text} neu{number}" for number, text in enumerate(sample_queries)]
    alone = QueryTranslator(data.model(), data.translator(), data.index)
    expected = [alone.translate(text).words() for text in texts]

    monkeypatch.setattr(translation, "_REMEMBERED_FRUITLESS", 100)
    shared = QueryTranslator(data.model(), data.translator(), data.index)
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda text: shared.translate(text).words(), texts * 2)) == expected * 2
        )
    assert "neu0" in alone._memory.names.words and len(shared._memory.names.words) < len(
        alone._memory.names.words
    )
