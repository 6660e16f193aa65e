"""Typed queries, against the forests with pair features on which models are tuned."""

import dataclasses
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from clir_fixtures import SAMPLE
from commands import mlcl

from mlcl_plugins.clir.candidates.lists import text_list
from mlcl_plugins.clir.forest.compiling import interpreting
from mlcl_plugins.clir.forest.packed import Names, Vocabulary
from mlcl_plugins.clir.forest.programme import edge_scores
from mlcl_plugins.clir.search.scoring import Scoring
from mlcl_plugins.clir.serving import links
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.translators.embedded import Decoder
from mlcl_plugins.clir.translators.glossary import Rule
from mlcl_plugins.clir.translators.mixture.decoder import MixtureDecoder
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.growth import GrownLattices
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.clir.tuning.pairs import Pairing
from mlcl_plugins.clir.tuning.queries import Batcher
from mlcl_plugins.text.analyser import split_sentences

ODD = ["", "?!", "Xylophon XK-200", "Stahlzange und Holzhammer. Eine Säge, eine Säge", "steel nut"]
PIN = Rule("Zange", "nut", "pin", "g:1")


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
        scoring=Scoring(ambiguity_power=0.4 * settings.get("posterior", 0), count_power=0.6),
        grown=data.grown_lexicon(),
        **settings,
    )


def weights(query):
    return dict(zip(query.terms.tolist(), query.weights.tolist(), strict=True))


def as_in_tuning(data, model, text, given=None):
    """The weights from forests with pair features, as the losses and validation see them."""
    names, index, sources = (
        Names(features=Vocabulary(model.weights.values)),
        data.index,
        data.translator(),
    )
    decoder = (
        MixtureDecoder(sources, names)
        if data.is_mixed
        else Decoder(sources, names, sources.weights)
    )
    if given is None:
        parts = [(decoder.lattice(sentence), sentence) for sentence in split_sentences(text)]
    elif data.is_mixed:
        parts = [(decoder.with_outside(text, Counter(given.split())), text)]
    else:
        parts = [(text_list([(given, {})], "given", names), text)]
    parts.append(
        (GrownLattices(model.grown_lexicon(), data.query_analyser, names).forest(text), text)
    )
    pairing = Pairing(data.query_analyser, index.analyser, names)
    forests = [pairing.add(*part) for part in parts]
    batch = Batcher(index, names.words).batch([forests])
    own = np.array([model.importance[index.terms.strings[term]] for term in batch.terms])
    (query,) = batch.weighted_queries(
        edge_scores(batch.forest, model.weights.array(names.features)),
        np.exp(own + model.log_scale) * index.idf[batch.terms] ** model.idf_power,
        model.scoring,
        posterior=model.posterior,
    )
    return pytest.approx(weights(query), rel=1e-5)


@pytest.mark.parametrize("posterior", [True, False])
@pytest.mark.parametrize("kind", ["embedded", "mixed"])
def test_the_weights_are_the_tuned_ones(shop, mixed, sample_queries, kind, posterior):
    data = PreparedData(mixed if kind == "mixed" else shop.data)
    model = random_model(data, posterior=posterior)
    ours = QueryTranslator(model, data.translator(), data.index)
    for number, text in enumerate([*ODD, *sample_queries[::8]]):
        found = weights(ours.translate(text).query)
        assert found == as_in_tuning(data, model, text), text
        if number < 8:
            with interpreting():
                assert weights(ours.translate(text).query) == pytest.approx(found, rel=1e-9)
        given = "small steel pliers, small saw"
        assert weights(ours.translate(text, given).query) == as_in_tuning(data, model, text, given)


def test_a_compound_that_the_grown_lexicon_splits_is_not_untranslated(shop):
    data = PreparedData(shop.data)
    model = random_model(data, posterior=True)
    translator = QueryTranslator(model, None, data.index)
    translated = translator.translate("Stahlzange Xylophon")
    assert {"steel", "pliers"} <= dict(translated.words()).keys()
    assert translator.untranslated(translated.text) == ["xylophon"]


def test_the_grown_lexicon_leaves_quoted_text_alone(mixed):
    data = PreparedData(mixed)
    translator = QueryTranslator(random_model(data, posterior=True), data.translator(), data.index)
    assert "pliers" in dict(translator.translate('Zange "steel"').words())
    assert dict(translator.translate('"Zange" "steel"').words()).keys() == {"steel", "zange"}
    assert translator.untranslated('"Zange" "steel"') == ["zange"]


def test_each_weight_is_divided_among_the_words_that_gave_it(mixed):
    data = PreparedData(mixed)
    model = dataclasses.replace(
        Model.untuned(data, posterior=True), glossary=(PIN,), scoring=Scoring()
    )
    translator = QueryTranslator(model, data.translator(), data.index)
    translated = translator.translate("Zange Zange Mutter Stahl 4711")
    words = translated.words()
    shares = {(share.source, share.word): share.weight for share in translated.contributions(words)}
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

    monkeypatch.setattr(links, "_MAX_FRUITLESS_WORDS", 100)
    shared = QueryTranslator(data.model(), data.translator(), data.index)
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda text: shared.translate(text).words(), texts * 2)) == expected * 2
        )
    remembered, kept = (each._sessions[False].linker.names.words for each in (alone, shared))
    assert "neu0" in remembered and len(kept) < len(remembered)
