"""A name in one query of a log or of clicks reaches no bundle, model, export or report."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from clir_fixtures import SAMPLE, binarise, train
from commands import mlcl

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.labels import privacy
from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.translators.mixture import neighbours
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.workflows.clir.translation import mixing

DOCUMENTS = SAMPLE / "collection" / "corpus.jsonl"
GERMAN = ["--query-lang", "de"]
SECRET = "zorvex"  # how each planted name begins, and so each of its stems
SOURCES = {
    "dictionary": ["--dictionary", SAMPLE / "products.tsv"],
    "encoder": ["--dictionary", SAMPLE / "products.tsv", "--encoder", "letters"],
    "parallel": ["--parallel", SAMPLE / "parallel.de", SAMPLE / "parallel.en"],
}


class Letters:
    """An encoder for which texts are near if they share letters."""

    def __init__(self, *arguments, **options):
        pass

    def __call__(self, texts, **options):
        counts = np.array([[text.count(chr(c)) + 0.01 for c in range(97, 123)] for text in texts])
        return counts / np.linalg.norm(counts, axis=1, keepdims=True)


def planted_clicks():
    """Every third query has a name of its own, so that each split has some."""
    collection = read_collection(SAMPLE / "collection")
    grades = {key: own for qrels in collection.splits.values() for key, own in qrels.items()}
    for number, (key, text) in enumerate(collection.queries.items()):
        name = (
            f" {SECRET.title()}{'bcdfghjklmnpq'[number // 13]}{'bcdfghjklmpqv'[number % 13]}ingen"
        )
        yield text + name * (number % 3 == 0), max(grades[key], key=grades[key].get)


def write_own_translations(folder):
    """A decoder that copies each word, and has a sparse feature for it."""
    for source in folder.glob("*.source"):
        lines = (
            f"{number} ||| {text} {guess} ||| LM0= {-rank} WT_{text.split()[-1]}~x= 1 ||| {-rank}"
            for number, text in enumerate(source.read_text().splitlines())
            for rank, guess in enumerate(["pliers", "brass nut", "small chain"])
        )
        source.with_suffix(".candidates").write_text("".join(f"{line}\n" for line in lines))
    (folder / "weights").write_text("LM0 1\n")


def contents(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def tuned_on_planted_clicks(tmp_path, write, monkeypatch, kind):
    for module in (mixing, neighbours):
        monkeypatch.setattr(module, "SentenceEncoder", Letters)
    rows = (json.dumps({"query": text, "document": key}) for text, key in planted_clicks())
    queries, lattices, data = (tmp_path / name for name in ("q", "l", "data"))
    mlcl("clir", "gather", DOCUMENTS, "--clicks", write("clicks.jsonl", *rows), "--out", queries)
    if kind.startswith("outside"):
        write_own_translations(queries)
    if kind == "outside":
        lattices = queries
    else:
        sources = SOURCES.get(kind) or [*SOURCES["dictionary"], "--candidates", queries]
        mlcl("clir", "lattices", queries, *sources, *GERMAN, "--out", lattices)
    folders = ["--candidates", lattices, "--labels", queries, "--out", data]
    mlcl("clir", "prepare", DOCUMENTS, *folders, *GERMAN)
    assert all(SECRET in (data / f"{s}.source").read_text().lower() for s in ("train", "test"))
    binarise(data)
    listwise = ["--criterion", "listwise_retrieval", "--grown-lexicon", "--max-epoch", 2]
    return data, train(data, tmp_path / "model", *listwise)


def with_a_secret(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.name for path in files if SECRET.encode() in contents(path).lower()}


@pytest.mark.parametrize("kind", ["encoder", "outside"])
def test_a_bundle_drops_the_names_that_release_0_3_0_learned(tmp_path, write, monkeypatch, kind):
    with monkeypatch.context() as patch:
        patch.setattr(privacy, "MIN_QUERIES", 1)
        data, model = tuned_on_planted_clicks(tmp_path, write, monkeypatch, kind)
    bundle = ["clir", "bundle", data, "--model", model, "--out", tmp_path / "bundle"]
    mlcl(*bundle)
    assert {"model.json", "weights.records"} <= with_a_secret(tmp_path / "bundle")
    manifest = json.loads((data / "mlcl.json").read_text())
    del manifest["hides_rare_words"]
    (data / "mlcl.json").write_text(json.dumps(manifest))
    mlcl(*bundle)
    assert not with_a_secret(tmp_path / "bundle")
    assert "brass" in Retriever(tmp_path / "bundle").weighted_words("Messing", translation="")


@pytest.mark.parametrize("kind", [*SOURCES, "outside", "outside in a mixture"])
def test_a_name_in_one_query_stays_in_the_run(tmp_path, write, monkeypatch, kind):
    data, model = tuned_on_planted_clicks(tmp_path, write, monkeypatch, kind)
    public = tmp_path / "public"
    mlcl("clir", "report", data, model, "--out", public / "report")
    mlcl("clir", "bundle", data, "--model", model, "--out", public / "bundle")
    mlcl("clir", "export", model, "--format", "cdec", "--out", public / "weights")

    assert not with_a_secret(public) and not with_a_secret(model.parent)
    # What many queries have is still learned and shown.
    assert "brass" in Retriever(public / "bundle").weighted_words("Messing", translation="")
    assert "messing" in (public / "report/report.html").read_text().lower()


def test_only_different_queries_make_a_word_common():
    texts = {"a": "Anna Ohm", "b": "ohm, ANNA!", "c": "Anna Zange", "d": "Zange", "e": "Zangen M8"}
    found = privacy.QueryPrivacy(texts | {"judged": "M8"}, texts, Analyser("de"))
    assert found.common_terms == {"zang", "m8"} and found.common_words == {"m8"}
    assert [key for key in [*texts, "judged"] if found.may_show(key)] == ["judged"]


def test_common_words_that_one_query_puts_together_are_not_shown():
    texts = ["Anna Ohm", "Anna Karenina", "Anna Seghers", "Ohm", "Ohm Meter", "Ohm Gesetz"]
    found = privacy.QueryPrivacy({text: text for text in texts}, texts, Analyser("de"))
    assert found.common_words == {"anna", "ohm"}
    assert list(filter(found.may_show, texts)) == ["Ohm"]
