"""Every route from a query's text gives the same terms, on a bundle and on prepared data."""

import json
import random
import shutil
from collections import Counter
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
from clir_fixtures import SAMPLE, binarise, train
from commands import mlcl
from serving_fixtures import serving, untuned_bundle

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.search.collection import read_collection, read_queries, write_qrels
from mlcl_plugins.clir.search.runs import read_run

ODD = ["4711", "Bosch", "Stahlzange", "Messingzange", "Holzhammer", "XK-200", "steel", "M8.", "?"]
SOURCES = {
    "embedded": ["--parallel", SAMPLE / "parallel.de", SAMPLE / "parallel.en", "--no-mix"],
    "mixed": ["--dictionary", SAMPLE / "products.tsv"],
}
LOSSES = {
    "ramp": ["--criterion", "structured_svm", "--loss", "ramp"],
    "listwise": ["--criterion", "listwise_retrieval", "--grown-lexicon", "--learn-count-power"],
}


def with_random_test_queries(folder):
    shutil.copytree(SAMPLE / "collection", folder)
    texts, rng = read_queries(folder / "queries.jsonl"), random.Random(0)
    words = sorted({word for text in texts.values() for word in text.split()})
    test = {
        key: " ".join(rng.choice(rng.choice([words, words, ODD])) for _ in range(rng.randint(1, 7)))
        for key in read_collection(folder).splits["test"]
    }
    test[min(test)] = "Zange 4711 Bosch"
    for split, qrels in read_collection(
        SAMPLE / "collection"
    ).splits.items():  # which else follow the texts
        write_qrels(folder / f"qrels/{split}.tsv", qrels)
    lines = (json.dumps({"_id": key, "text": text}) + "\n" for key, text in (texts | test).items())
    (folder / "queries.jsonl").write_text("".join(lines))
    return test


def boosts(query):
    clauses = query["bool"]["should"] if "bool" in query else []
    leaves = (own for c in clauses for own in c.get("dis_max", {"queries": [c]})["queries"])
    matches = (leaf.get("multi_match") or leaf["match"]["text"] for leaf in leaves)
    return {match["query"]: match["boost"] for match in matches}


def printed(*arguments):
    lines = mlcl("clir", *arguments).stdout.splitlines()
    return {record["id"]: record for record in map(json.loads, lines)}


@pytest.mark.parametrize(
    ("source", "loss"), [("embedded", "ramp"), ("embedded", "listwise"), ("mixed", "listwise")]
)
def test_all_routes_agree(tmp_path, write, source, loss):
    collection, data, bundle = (tmp_path / name for name in ("c", "data", "bundle"))
    texts, german = with_random_test_queries(collection), ["--query-lang", "de"]
    table = ["--queries", write("new.tsv", *(f"{key}\t{text}" for key, text in texts.items()))]
    glossary = write("g.tsv", "source\ttarget\trule", "Messing\tbrass\tpin", "Mutter\tbolt\tban")
    mlcl("clir", "queries", collection, "--out", tmp_path / "q")
    mlcl("clir", "lattices", tmp_path / "q", *SOURCES[source], *german, "--out", tmp_path / "l")
    mlcl("clir", "prepare", collection, "--candidates", tmp_path / "l", *german, "--out", data)
    binarise(data)
    checkpoint = train(data, tmp_path / "m", *LOSSES[loss], "--max-epoch", 2)
    mlcl("clir", "report", data, checkpoint, "--glossary", glossary, "--out", tmp_path / "r")
    model = tmp_path / "r/model.pt"
    mlcl("clir", "bundle", data, "--model", model, "--out", bundle)

    retriever = Retriever(bundle)
    words = {key: retriever.weighted_words(text) for key, text in texts.items()}
    assert {"4711", "bosch"} <= words[min(texts)].keys()
    on_data = Retriever(data, model)
    assert {key: on_data.weighted_words(text) for key, text in texts.items()} == words
    for arguments in ([bundle, *table], [model, "--data", data, *table], [model, "--data", data]):
        exported = printed("export", *arguments, "--format", "elasticsearch")
        for key in texts:
            assert boosts(exported[key]["query"]) == pytest.approx(words[key], rel=2e-3)

    answers = printed("search", bundle, *table, "--json")
    assert printed("search", data, "--model", model, *table, "--json") == answers
    reported = read_run(tmp_path / "r/tuned.trec")
    with serving(bundle) as service:
        for key, text in texts.items():
            served, request = (
                json.load(urlopen(f"{service.url}/{route}?{urlencode({'q': text})}"))
                for route in ("search", "query")
            )
            assert {"id": key, **served} == answers[key]
            assert boosts(request["query"]) == words[key]
            listed = Counter()
            for term in served["terms"]:
                listed[term["word"]] += term["weight"]
            assert listed == pytest.approx({w: words[key][w] for w in listed}, rel=0.01, abs=0.01)
            assert not {term["source"] for term in served["terms"]} & set(served["untranslated"])
            hits = dict(retriever.search(text, depth=1000))
            assert reported.get(key, {}) == pytest.approx(hits, rel=1e-4)


def test_a_pin_reaches_a_compound_whose_part_no_source_knows(shop, write, tmp_path):
    dictionary = write("d.tsv", "source\ttarget", "Zange\tpliers", "Messingrolle\tcastor")
    bundle = untuned_bundle(shop.collection, tmp_path, "--dictionary", dictionary)
    retriever = Retriever(bundle, glossary=write("g.tsv", "Messing\tbrass", "Rolle\tchain"))
    answer = retriever.answer("Messingzange")
    assert [(t["source"], t["word"]) for t in answer["terms"]] == [
        ("Messing", "brass"),
        ("zange", "pliers"),
    ]
    assert answer["hits"][0]["id"].startswith("pliers-brass") and not answer["untranslated"]
    assert list(retriever.weighted_words("Messingrolle")) == ["castor"]  # it has its own entry


def test_posterior_changes_a_bundle_of_one_translation_and_says_if_it_cannot(
    shop, tuned, bundle, tmp_path
):
    mlcl("clir", "bundle", shop.data, "--model", tuned.ramp, "--out", tmp_path / "b")
    export = ["--format", "lucene", "--query", "Zange aus Stahl"]
    best, posterior = (
        mlcl("clir", "export", tmp_path / "b", *export, *flag) for flag in ([], ["--posterior"])
    )
    assert best.stdout.count("^") < posterior.stdout.count("^") and not posterior.stderr
    assert "changes nothing" in mlcl("clir", "export", bundle, *export, "--posterior").stderr
