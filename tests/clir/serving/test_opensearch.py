"""Searching a real OpenSearch."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
from commands import ROOT, mlcl, mlcl_error, run_as_typed
from fastapi.testclient import TestClient
from serving_fixtures import untuned_bundle

from mlcl_plugins.api import Retriever, evaluate_runs
from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.search.engines import Structure, engine_query
from mlcl_plugins.clir.serving.mapping import index_definition
from mlcl_plugins.clir.serving.opensearch import Engine, EngineAddress
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.writing import write_lines
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.workflows.clir.search.loading import open_search_box
from mlcl_plugins.workflows.clir.service.app import make_app


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A new server's first search is slow on a busy machine."""
    monkeypatch.setenv("MLCL_ENGINE_TIMEOUT", "300")


def load(opensearch, bundle, collection, *more):
    printed = mlcl("clir", "export", bundle, "--format", "opensearch-mapping", "--field", "text")
    assert not printed.stderr
    documents = [*map(json.loads, read_lines(collection / "corpus.jsonl")), *more]
    return opensearch.make_index(json.loads(printed.stdout), documents)


@pytest.fixture(scope="module")
def shelf(opensearch, bundle, shop):
    """The options that search the sample's documents, and one that mlcl never saw."""
    name = load(opensearch, bundle, shop.collection, {"_id": "new one", "text": "The XK4711."})
    return ["--engine", opensearch.url, "--index", name]


def answer(*arguments):
    return json.loads(mlcl("clir", "search", *arguments, "--json", "--explain").stdout)


def test_the_engine_gives_our_hits_with_their_reasons(bundle, shelf, tmp_path):
    mlcl("clir", "bundle", bundle, "--no-index", "--out", tmp_path / "small")
    query = ["--query", "kleine Zange aus Stahl", "--depth", 1]
    (ours,), (theirs,) = (
        answer(*where, *query)["hits"] for where in ([bundle], [tmp_path / "small", *shelf])
    )
    for key in ("id", "title", "snippet", "title_matches", "snippet_matches"):
        assert theirs[key] == ours[key]
    assert theirs["score"] == pytest.approx(ours["score"], rel=0.01)
    assert sum(reason["score"] for reason in theirs["explanation"]) == pytest.approx(
        theirs["score"]
    )
    assert theirs["explanation"][0]["word"] == ours["explanation"][0]["word"]


def test_the_engine_scores_fields_and_groups_as_we_do(opensearch, shop, write, tmp_path):
    """Most words have two translations that documents have, and one document is long."""
    collection = shutil.copytree(shop.collection, tmp_path / "shop")
    long = {"_id": "long", "title": "Tap", "text": "steel chain " * 44 + "brass pliers lock"}
    write_lines(
        collection / "corpus.jsonl",
        [*read_lines(shop.collection / "corpus.jsonl"), json.dumps(long)],
    )
    rows = ["Zange\tpliers; lock", "Stahl\tsteel; brass", "Hahn\ttap; sinks; unseen"]
    mixed = untuned_bundle(collection, tmp_path, "--dictionary", write("d.tsv", *rows))
    engine = {"engine": opensearch.url, "index": load(opensearch, mixed, collection)}
    for text in ("Zange aus Stahl", "Hahn Stahl"):
        ours, theirs = (
            Retriever(mixed, **where).answer(text, depth=300, explain=True)["hits"]
            for where in ({}, engine)
        )
        scores = {hit["id"]: hit["score"] for hit in ours}
        assert {hit["id"]: hit["score"] for hit in theirs} == pytest.approx(scores, rel=0.02)
        for hit in (*ours, *theirs):
            assert sum(each["score"] for each in hit["explanation"]) == pytest.approx(
                hit["score"], rel=1e-3
            )


def test_a_code_that_only_the_engine_has_is_found(bundle, shelf, write):
    assert answer(bundle, "--query", "XK4711")["hits"] == []
    run = mlcl(
        "clir", "search", bundle, *shelf, "--queries", write("q.tsv", "id\ttext", "q\tXK4711")
    )
    assert run.stdout.split()[:3] == ["q", "Q0", "new%20one"]


def test_a_query_stays_text(bundle, shelf):
    plain = answer(bundle, *shelf, "--query", "Zange")["hits"]
    assert answer(bundle, *shelf, "--query", '*:* "}]}} /Zange/~^ \\')["hits"] == plain
    assert answer(bundle, *shelf, "--query", "*")["hits"] == []


def test_the_service_searches_the_engine_and_opens_its_documents(bundle, opensearch, shelf):
    box = open_search_box(bundle, engine=EngineAddress(opensearch.url, shelf[-1], "text"))
    box.warm_up()
    client = TestClient(make_app(lambda: box, None, ["testserver"]))
    assert client.get("/health").json()["documents"] == 241
    hits = client.get("/search?q=Zange").json()["hits"]
    direct = opensearch.client.search(index=shelf[-1], body=client.get("/query?q=Zange").json())
    assert [hit["id"] for hit in hits] == [hit["_id"] for hit in direct["hits"]["hits"]] != []
    assert client.get("/search?q=Zange&k=4&offset=3").json()["hits"] == hits[3:7]
    whole = {"id": "new one", "title": "", "text": "The XK4711.", "fields": {}}
    assert client.get("/documents/new one").json() == whole
    assert client.get("/documents/*").status_code == 404
    titled = open_search_box(bundle).document(hits[0]["id"])
    assert client.get(f"/documents/{titled['id']}").json() == titled


def test_a_users_own_fields(bundle, opensearch):
    english = {"type": "text", "fields": {"en": {"type": "text", "analyzer": "english"}}}
    fields = {"item": {"properties": {"body": english}}, "sku": {"type": "keyword"}}
    document = {"_id": "1", "item": {"body": ["Pliers", "of steel"]}, "sku": "x"}
    index = opensearch.make_index({"mappings": {"properties": fields}}, [document])
    options = [bundle, "--engine", opensearch.url, "--index", index, "--query", "Zange"]
    assert answer(*options, "--field", "item.body.en")["hits"][0]["snippet"] == "Pliers of steel"
    assert "has no field 'text'. Give the --field" in mlcl_error("clir", "search", *options)
    assert "is of type keyword" in mlcl_error("clir", "search", *options, "--field", "sku")
    assert "has no index 'absent'" in mlcl_error("clir", "search", *options, "--index", "absent")
    refused = mlcl_error("clir", "search", *options, "--field", "item.body", "--depth", 20_000)
    assert "Result window is too large" in refused


@pytest.fixture(scope="module")
def intricate(opensearch):
    text = {"type": "text", "analyzer": "english"}
    deep = {"type": "nested", "properties": {"note": text}}
    fields = {
        "title": text | {"copy_to": "all"},
        "intro": text | {"copy_to": "all"},
        "all": text,
        "alias": {"type": "alias", "path": "intro"},
        "everything": {"type": "alias", "path": "all"},
        "parts": {"type": "nested", "properties": {"body": text, "notes": deep}},
    }
    parts = [{"body": "Pliers", "notes": [{"note": "Pliers of steel"}]}, {"body": "of steel"}]
    documents = [
        {"_id": "1", "title": "Tool", "intro": "Pliers of steel", "parts": parts},
        {"_id": "2", "title": "Other", "intro": "Xylophone", "parts": [{"body": "Xylophone"}]},
    ]
    return opensearch.make_index({"mappings": {"properties": fields}}, documents)


@pytest.mark.parametrize("field", ["all", "alias", "everything", "parts.body", "parts.notes.note"])
def test_nested_fields_aliases_and_copies(bundle, opensearch, intricate, field):
    retriever = Retriever(bundle, engine=opensearch.url, index=intricate, field=field)
    (hit,) = retriever.answer("Zange aus Stahl", explain=True)["hits"]
    assert (hit["id"], hit["title"], hit["snippet"]) == ("1", "Tool", "Pliers of steel")
    assert len(hit["snippet_matches"]) == 2
    assert sum(reason["score"] for reason in hit["explanation"]) == pytest.approx(hit["score"])
    direct = opensearch.client.search(index=intricate, body=retriever.engine_query("Zange"))
    assert [each["_id"] for each in direct["hits"]["hits"]] == ["1"]


@pytest.mark.parametrize(("analyzer", "first"), [("cjk", 0x4E00), ("letters", 0x1401)])
def test_a_long_query_keeps_the_strongest_words_that_fit(opensearch, analyzer, first):
    """An exported query allows for Chinese. Other analysers are found out by trying."""
    words = ["".join(chr(first + (n // 10**k) % 10 + 10 * k) for k in range(4)) for n in range(401)]
    weighted = [(word, 1000.0 if word == words[0] else 0.001) for word in words]
    definition = {
        "settings": {"analysis": {"analyzer": {"letters": {"tokenizer": "ngram"}}}},
        "mappings": {"properties": {"text": {"type": "text", "analyzer": analyzer}}},
    }
    documents = [{"_id": "weak", "text": words[111]}, {"_id": "strong", "text": words[0]}]
    index = opensearch.make_index(definition, documents)
    engine = Engine(EngineAddress(opensearch.url, index, "text"))
    found = engine.ranking(SimpleNamespace(words=lambda: weighted, structure=Structure), 10)
    assert [key for key, _ in found] == ["strong", "weak"]
    if analyzer == "cjk":
        body = {"query": engine_query(weighted, "text")}
        assert opensearch.client.count(index=index, body=body)["count"] == 2


SENTENCES = {
    "en": "The Dogs' owners weren't running to 3.5 XK-200 cafés. Wi-Fi\u2011ready Zorvex™ will "
    "manœuvre (.NET) C++, C# and C, ASP.NET, Notepad++ item# 1-2 at 1,000,000.5 or 2'000",
    "it": "Il caffe\u0300 ﬁne, ＵＳＢ３ eﬃcace di 2 m² e ½ ma\u00adre",
    "de": "Die größeren Häuser und Straßen der Städte, 2.000,5 oder 1,2,3 192.168.100.200",
    "fr": "L'été, les chevaux couraient dans les prairies, 2\u202f000,5 m",
    "es": "Los niños corrían por las montañas",
    "ru": "Дети бежали по широким улицам",
    "tr": "IŞIKLAR ve İstanbul'daki kitapları",
    "fi": "Lapset juoksivat kaduilla",
    "nl": "De kinderen liepen door de straten",
    "pl": "Dzieci biegały",
    "und": "Words stay Whole",
}


@pytest.mark.parametrize("language", SENTENCES)
def test_the_mapping_gives_our_terms_or_warns(opensearch, language, capsys):
    analyser = Analyser(language).with_usual_stopwords()
    index = opensearch.make_index(index_definition(analyser, "body"))
    body = {"field": "body", "text": SENTENCES[language]}
    theirs = [
        each["token"]
        for each in opensearch.client.indices.analyze(index=index, body=body)["tokens"]
    ]
    ours = [t for t in map(analyser.term, analyser.document_words(SENTENCES[language])) if t]
    assert (theirs == ours) != ("warning" in capsys.readouterr().err)


def test_a_segmented_language_gets_a_working_mapping_and_a_warning(opensearch, capsys):
    document = {"_id": "1", "title": "金閣寺", "body": "京都にある ＵＳＢ ﬁle"}
    index = opensearch.make_index(index_definition(Analyser("ja"), "body"), [document])
    assert "analysis-kuromoji" in capsys.readouterr().err
    for word in ("金閣", "usb", "file"):
        body = {"query": {"match": {"body": word}}}
        assert opensearch.client.count(index=index, body=body)["count"]
    for language in ("th", "km"):
        opensearch.make_index(index_definition(Analyser(language), "body"))


def test_the_engines_map_is_within_a_hundredth_of_ours(opensearch, shared, tmp_path):
    """On all of Multi30k's documents and test queries, with a lexicon from a little parallel text.

    Lucene rounds a document's length, which reorders near ties. On a few hundred queries that
    alone moves MAP by a hundredth, either way.
    """
    from _clir_commands import convert, news

    collection = convert("multi30k", shared / "data", tmp_path / "multi30k")
    for side, path in zip("fe", news(shared / "data")[4:6], strict=True):
        write_lines(tmp_path / side, read_lines(path)[:5000])
    whole = read_collection(collection)
    qrels = whole.splits["test"]
    for split in ("train", "dev", "test"):  # nothing is tuned
        write_lines(
            collection / "qrels" / f"{split}.tsv",
            read_lines(collection / "qrels" / f"{split}.tsv")[:30],
        )
    parallel = ["--parallel", tmp_path / "f", tmp_path / "e"]
    bundle = untuned_bundle(collection, tmp_path, *parallel)

    engine = {"engine": opensearch.url, "index": load(opensearch, bundle, collection)}
    runs = {
        side: {key: dict(retriever.search(whole.queries[key], depth=100)) for key in qrels}
        for side, retriever in (
            ("ours", Retriever(bundle)),
            ("theirs", Retriever(bundle, **engine)),
        )
    }
    ours, theirs = (scores["map"] for scores in evaluate_runs(qrels, runs).values())
    assert ours > 0.1 and theirs == pytest.approx(ours, rel=0.01)


def test_the_manual_from_a_bundle_to_a_query_on_an_index(opensearch, bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "shop").symlink_to(bundle)
    page = (ROOT / "docs/guides/production.md").read_text("utf-8")
    section = page.partition("## Search your own index")[2].partition("\n## ")[0]
    section = section.replace("http://localhost:9200", opensearch.url)
    section = section.replace(f'{opensearch.url}")', f'{opensearch.url}", timeout=300)')
    names = {}
    try:
        for language, code in re.findall(r"```(\w+)\n(.*?)```", section, re.S):
            exec(code, names) if language == "python" else run_as_typed(code)
    finally:
        opensearch.client.indices.delete(index="shop", ignore_unavailable=True)
    assert names["found"]["hits"]["hits"][0]["_id"].startswith("pliers-steel")
