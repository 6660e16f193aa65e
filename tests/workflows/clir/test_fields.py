"""Stored fields, and filters."""

import json
import random

import pyarrow
import pyarrow.parquet
import pytest
from commands import mlcl, mlcl_error
from fastapi.testclient import TestClient
from help_centre import DOCUMENTS, ids, write_dictionaries

from mlcl_plugins.api import InputError, Retriever, build_search
from mlcl_plugins.clir.search.collection import read_documents
from mlcl_plugins.workflows.clir.search.loading import open_search_box
from mlcl_plugins.workflows.clir.service.app import make_app

FILTERS = [
    ({"section": "billing"}, {"invoice"}),
    ({"section": "Billing"}, set()),
    ({"section": ["billing", "account"]}, {"invoice", "delete", "password"}),
    ({"section": "account", "year": 2025}, {"delete"}),
    ({"year": "2024"}, {"password"}),
    ({"year": "soon"}, set()),
    ({"tags": "security"}, {"delete", "password"}),
    ({"tags": []}, set()),
    ({"url": "https://help.example"}, set()),
]


def fields_of(path):
    return [record.fields for record in read_documents(path, fields=True)]


def test_hits_and_documents_have_their_fields(help_centre):
    retriever, (key, title, text, *others) = Retriever(help_centre), DOCUMENTS[0].items()
    assert retriever.answer("Passwort")["hits"][0]["fields"] == dict(others)
    assert retriever.document("password") == dict([key, title, text], fields=dict(others))


@pytest.mark.parametrize(("wanted", "found"), FILTERS)
def test_filters(help_centre, wanted, found):
    assert set(ids(Retriever(help_centre).answer("Konto", filter=wanted))) == found


@pytest.mark.parametrize("is_mapped", [True, False])
def test_an_engine_filters_alike_and_keeps_its_other_fields(help_centre, opensearch, is_mapped):
    mapping = json.loads(mlcl("clir", "export", help_centre, "--format=opensearch-mapping").stdout)
    documents = [{"_id": own["id"], "salary": 1} | own for own in DOCUMENTS]
    index = opensearch.make_index(mapping if is_mapped else {}, documents)
    engine = Retriever(help_centre, engine=opensearch.url, index=index)
    for wanted, found in FILTERS:
        assert set(ids(engine.answer("Konto", filter=wanted))) == found
        body = engine.engine_query("Konto", filter=wanted)
        assert len(opensearch.client.search(index=index, body=body)["hits"]["hits"]) == len(found)
    wanted = {"section": "account"}
    passing = [
        hit for hit in engine.answer("Konto", explain=True)["hits"] if hit["id"] != "invoice"
    ]
    assert engine.answer("Konto", filter=wanted, offset=1, explain=True)["hits"] == passing[1:]
    assert engine.document("password") == Retriever(help_centre).document("password")
    with pytest.raises(InputError, match="'salary' is not stored"):
        engine.search("Konto", filter={"salary": 1})


def test_a_bundle_for_an_engine_takes_new_documents(help_centre, write, tmp_path):
    corpus, small = write("d.csv", "id,text,shelf", "a,Your account,7"), tmp_path / "small"
    mlcl("clir", "bundle", help_centre, "--documents", corpus, "--no-index", "--out", small)
    body = json.dumps(Retriever(small).engine_query("Konto", filter={"shelf": 7}))
    assert '"account"' in body and '"shelf"' in body
    assert not [*small.glob("texts.*"), *small.glob("index/*.values"), *small.glob("index/*ids")]


def test_pages_of_a_filter_are_the_whole_ranking_less_the_others(tmp_path):
    """Enough documents for the index to skip some, and many ties."""
    chance, words = random.Random(1), ["account", "card", "invoice", "other"]
    documents = [
        {"id": str(n), "text": " ".join(chance.choices(words, k=4)), "shelf": chance.randrange(40)}
        for n in range(2500)
    ]
    sources = write_dictionaries(tmp_path, ["de"])
    retriever = Retriever(
        build_search(documents, tmp_path / "run", dictionaries=sources, tune=False)
    )
    ranking = retriever.search("Konto Karte", depth=2500)
    expected = [hit for hit in ranking if documents[int(hit[0])]["shelf"] == 7]
    pages = [
        retriever.answer("Konto Karte", offset=n, filter={"shelf": 7}) for n in range(0, 99, 10)
    ]
    assert [(hit["id"], hit["score"]) for page in pages for hit in page["hits"]] == expected
    assert len(expected) > 30


def test_the_command_and_the_service_filter(help_centre, write):
    search = ["clir", "search", help_centre]
    both = ["--filter", "section=account", "--filter", "year=2025", "--filter", "year=2023"]
    assert ids(json.loads(mlcl(*search, "--query", "Konto", "--json", *both).stdout)) == ["delete"]
    run = mlcl(*search, "--queries", write("q.tsv", "id\ttext", "q\tKonto"), *both).stdout
    assert run.split()[2::6] == ["delete"]
    refused = mlcl_error(*search, "--query", "Konto", "--filter", "sektion=account")
    assert "'sektion' is not stored. These are: 'url', 'section'" in refused

    box = open_search_box(help_centre)
    get = TestClient(make_app(lambda: box, None, ["testserver"])).get
    assert ids(get("/search?q=Konto&filter=section:account&filter=year:2025").json()) == ["delete"]
    assert ids(get("/search?q=ship&filter=section:Shipping: rules").json()) == ["poison"]
    for bad in ("section", "section:", "sektion:account"):
        assert get(f"/search?q=Konto&filter={bad}").status_code == 422


def test_judgements_vectors_and_private_values_are_not_stored(write, tmp_path):
    vector = [n / 7 for n in range(32)]
    record = {"id": "a", "text": "b", "metadata": {"url": "u", "query": "q"}, "e5": vector}
    record |= {"as_text": str(vector), "title_embedding": [1], "_notes": "n", "html": "x" * 3000}
    record |= {"score": 2, "relevance": 1, "owner": {"name": "n", "_mail": "m"}, "gap": None}
    kept = {"url": "u", "owner.name": "n"}
    assert fields_of(write("d.jsonl", json.dumps(record))) == [kept]
    table = pyarrow.Table.from_pylist([record | {"price": float("nan"), "sizes": [1, 2]}])
    pyarrow.parquet.write_table(table, tmp_path / "d.parquet")
    assert fields_of(tmp_path / "d.parquet") == [kept | {"sizes": [1, 2]}]
    steel = write("d.csv", "id,text,grade,Shelf,note,tags", 'a,b,A2, 007 ,,"[""x""]"')
    assert fields_of(steel) == [{"grade": "A2", "Shelf": "007", "tags": ["x"]}]


@pytest.mark.parametrize(
    ("name", "lines", "fields"),
    [
        (
            "a.md",
            ["---", "title: T", "version: 1.10", "lang: no", "tags: [a, b]", "---", "x"],
            {"version": "1.10", "lang": "no", "tags": ["a", "b"]},
        ),
        (
            "a.md",
            ["+++", "date = 2024-05-01", "weight = 3", "+++", "x"],
            {"date": "2024-05-01", "weight": 3},
        ),
        ("a.md", ["---", "title: a: b", "url: u", "---", "x"], {}),
        (
            "a.html",
            ['<link rel="Canonical" href="https://a.example/?a&amp;b">x'],
            {"url": "https://a.example/?a&b"},
        ),
        ("a.html", ["<link rel=canonical href>x"], {}),
    ],
)
def test_the_fields_of_pages(write, name, lines, fields):
    assert fields_of(write(f"pages/{name}", *lines).parent) == [fields]
