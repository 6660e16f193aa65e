"""One bundle for several query languages."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from commands import mlcl, mlcl_error
from fastapi.testclient import TestClient
from help_centre import DOCUMENTS, ids, write_dictionaries

from mlcl_plugins.api import InputError, Retriever, build_search
from mlcl_plugins.clir.labels.clicks import read_clicks
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.clir.serving.feedback import FeedbackFile
from mlcl_plugins.clir.serving.languages import Languages
from mlcl_plugins.workflows.clir.search.loading import open_search_box
from mlcl_plugins.workflows.clir.service.app import make_app


@pytest.fixture(scope="module")
def retriever(help_centre):
    return Retriever(help_centre)


@pytest.mark.parametrize(
    ("query", "lang", "first"),
    [
        ("Passwort ändern", "de", "password"),
        ("Rechnungen", "de", "invoice"),  # another form
        ("Kontopasswort", "de", "password"),  # a compound
        ("Rechnung PDF", "de", "invoice"),
        ("Gift", "de", "poison"),  # the documents have the word in another sense
        ('Rechnung "download an invoice"', "de", "invoice"),
        ("supprimer mon compte", "fr", "delete"),
        ("FACTURE", "fr", "invoice"),
        ("telecharger", "fr", "invoice"),  # only the French speller knows it
        ("le chat", "fr", "cat"),
        ("請求書", "ja", "invoice"),
        ("PDFの請求書", "ja", "invoice"),
        ("reset password", "en", "password"),
        ("send a gift", "en", "gift"),
        ("open the chat", "en", "chat"),
        ("reset your pasword in the settings", "en", "password"),
        ("Rechnung open the chat", "de", "chat"),  # a translator keeps the documents' words
    ],
)
def test_the_language_is_worked_out(retriever, query, lang, first):
    answer = retriever.answer(query)
    assert (answer["lang"], ids(answer)[0]) == (lang, first)
    assert retriever.answer(query, lang=lang) == answer


def test_a_query_that_nothing_knows_goes_by_its_script(retriever):
    found = [retriever.answer(query)["lang"] for query in ("qqq", "", "42", "さようなら")]
    assert found == ["de", "de", "de", "ja"]


def test_each_language_answers_as_in_a_bundle_of_its_own(retriever, tmp_path):
    sources = write_dictionaries(tmp_path, ["fr"])
    alone = Retriever(build_search(DOCUMENTS, tmp_path / "run", dictionaries=sources, tune=False))
    assert alone.languages == ["fr", "en"] and retriever.languages == ["de", "fr", "ja", "en"]
    for query in ("changer la carte", "change the card"):
        assert alone.answer(query, explain=True) == retriever.answer(query, explain=True)


def test_the_documents_language_is_searched_as_it_is(retriever):
    answer = retriever.answer("Gift for zebras", lang="en-GB")
    assert [term["word"] for term in answer["terms"]] == ["gift"] and ids(answer) == ["gift"]
    assert answer["lang"] == "en" and answer["untranslated"] == ["zebras"]
    assert retriever.answer("reset pasword", lang="en")["corrections"] == [
        {"typed": "pasword", "word": "password"}
    ]
    assert not retriever.answer('"pasword"', lang="en")["hits"]
    with pytest.raises(InputError, match="'es' is none of the languages here: de, fr, ja, en"):
        retriever.search("Gift", lang="es")


def test_a_glossarys_word_is_not_taken_for_the_documents_language(help_centre, write):
    assert Retriever(help_centre).answer("Support")["lang"] == "en"
    ruled = Retriever(help_centre, glossary=write("g.tsv", "source\ttarget", "Support\tfriend"))
    assert ids(ruled.answer("Support")) == ["gift"]


def test_a_word_that_only_tuning_learned_votes(help_centre):
    german, french, _ = Bundle(help_centre).languages()
    grown = json.dumps({"entries": {"bidul": []}, "frequencies": {}, "deletions": {}})
    models = german.model(), replace(french.model(), grown=grown)
    languages = Languages(
        list(zip(models, (german.translator(), french.translator()), strict=True)), german.index
    )
    assert (languages.detect("bidule"), languages.detect("machin")) == ("fr", "de")


def test_the_commands_take_a_language(help_centre, write):
    search = ["clir", "search", help_centre, "--query", "chat"]
    assert mlcl(*search).stdout.startswith("Language: fr\n")
    assert ids(json.loads(mlcl(*search, "--lang", "en", "--json").stdout)) == ["chat"]
    export = ["clir", "export", help_centre, "--format", "lucene", "--query", "Gift", "--lang"]
    assert "poison" in mlcl(*export, "de").stdout and "poison" not in mlcl(*export, "en").stdout
    mixed = write("q.tsv", "id\ttext", "a\tKatze", "b\tfacture")
    run = mlcl("clir", "search", help_centre, "--queries", mixed, "--depth", 1).stdout
    assert [line.split()[2] for line in run.splitlines()] == ["cat", "invoice"]
    assert "say with --lang" in mlcl_error(*search, "--candidates", write("c.txt", "cat"))


def test_the_service_takes_a_language_and_marks_keep_theirs(help_centre, tmp_path):
    box, marks = open_search_box(help_centre), tmp_path / "marks.tsv"
    client = TestClient(make_app(lambda: box, FeedbackFile(marks), ["testserver"]))
    assert ids(client.get("/search?q=Gift&lang=en").json()) == ["gift"]
    assert client.get("/search?q=Gift&lang=").json()["lang"] == "de"
    assert "poison" not in client.get("/query?q=Gift&lang=en").text
    assert client.get("/search?q=Gift&lang=es").status_code == 422
    client.post("/feedback", json={"query": "Gift", "document": "gift", "lang": "en"})
    client.post("/feedback", json={"query": "facture", "document": "invoice"})
    assert [click.lang for click in read_clicks(marks)] == ["en", "fr"]


def test_new_documents_keep_every_language(help_centre, write, tmp_path):
    corpus = write("new.jsonl", json.dumps({"id": "new", "text": "An invoice."}))
    for source in (help_centre, help_centre.parent):
        mlcl("clir", "bundle", source, "--documents", corpus, "--out", tmp_path / "bundle")
        moved = Retriever(tmp_path / "bundle")
        assert [ids(moved.answer(q)) for q in ("Rechnung", "facture", "請求書")] == [["new"]] * 3


def test_a_stored_bundle_of_two_languages_still_opens(tmp_path):
    """Never regenerate the fixture. Only French weighs titles highly."""
    shutil.unpack_archive(Path(__file__).with_name("languages.zip"), tmp_path)
    mlcl("clir", "bundle", tmp_path / "bundle", "--out", tmp_path / "again")
    for stored in map(Retriever, (tmp_path / "bundle", tmp_path / "again")):
        assert ids(stored.answer("Zange")) == ["box", "pliers"]
        assert ids(stored.answer("pince")) == ["pliers", "box"]
        (hit,) = stored.answer("pince", filter={"shelf": "B"})["hits"]
        assert (hit["id"], hit["fields"]) == ("box", {"shelf": "B"})
