"""More input never does harm."""

import itertools

import numpy as np
from clir_fixtures import SAMPLE

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.search.collection import read_judged
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.translators.mixture.decoder import WEIGHTS
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.workflows.clir.data.documents import write_index
from mlcl_plugins.workflows.clir.translation.mixing import Sources, build_mixture

NOISE = 0.02


def test_each_further_source_leaves_the_best_product_no_lower(tmp_path, write):
    """The parallel text has other senses than the shop, and so has most of the memory."""
    collection, german = SAMPLE / "collection", Analyser("de")
    texts, splits = read_judged(collection)
    index = write_index(
        collection, tmp_path / "i", doc_lang="en", pretokenized=False, structured=True
    )
    best = {q: index.find([max(own, key=own.get)])[0] for q, own in splits["all"].items()}
    messages = {"Steel": "Stahl", "A bank": "Eine Bank", "Difficult": "Schwer", "Roll": "Rolle"}
    entries = (f'msgid "{english}"\nmsgstr "{text}"\n' for english, text in messages.items())
    given = {
        "products": ("dictionaries", SAMPLE / "products.tsv"),
        "dictionary": ("dictionaries", SAMPLE / "dictionary.tsv"),
        "parallel": ("parallel", (SAMPLE / "parallel.de", SAMPLE / "parallel.en")),
        "memory": ("memories", write("de.po", *entries)),
    }
    model = Model(
        weights=Weights(WEIGHTS),
        query_analyser=german,
        document_analyser=index.analyser,
        posterior=True,
        scoring=index.scoring,
    )

    def mrr(names):
        sources = Sources([], [], [], None, None)
        for kind, source in map(given.get, names):
            getattr(sources, kind).append(source)
        options = {"width": 12, "sentences": {}, "privacy": None}
        mixture = build_mixture(tmp_path / "-".join(names), sources, index, german, **options)
        translate = QueryTranslator(model, mixture, index).translate
        scores = {query: index.scores(translate(texts[query]).query) for query in best}
        return np.mean([1 / (scores[q] >= scores[q][best[q]]).sum() for q in best])

    mixes = (mix for size in range(1, 5) for mix in itertools.combinations(given, size))
    found = {frozenset(mix): mrr(mix) for mix in mixes}
    for fewer, more in itertools.permutations(found, 2):
        assert not fewer < more or found[more] > found[fewer] - NOISE, (fewer, more)
    assert found[frozenset(given)] > 0.95 and found[frozenset(["products"])] < 0.3
