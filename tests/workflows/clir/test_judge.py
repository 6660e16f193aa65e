"""From documents and no judgements to a tuned model. The sample's judgements only check it."""

import html
import json
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from clir_fixtures import SAMPLE, binarise, train
from clir_search import LISTWISE
from commands import mlcl, mlcl_error

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.search.collection import read_qrels, read_queries
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import write_lines
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.workflows.clir.data import judge

DOCUMENTS, LOG = (SAMPLE / "collection" / f"{name}.jsonl" for name in ("corpus", "queries"))
GERMAN = ["--query-lang", "de"]
MEANINGS = """
    bank bench, birne bulb, feder spring, hahn tap, kette chain, leiter ladder, mutter nut,
    rolle castor, schalter switch, scheibe washer, schloss lock, zange pliers, holz wood wooden,
    kunststoff plastic, kupfer copper, messing brass, stahl steel, groß large, klein small,
    leicht light, schwer heavy
"""


@pytest.fixture(scope="module", autouse=True)
def encoded():
    """An encoder with a dimension for each of the shop's meanings. Gives the texts that it saw."""
    meanings, seen = [set(words.split()) for words in MEANINGS.split(",")], []

    def encode(texts, role):
        seen.extend(texts)
        words = [set(re.findall(r"\w+", text.lower())) for text in texts]
        vectors = np.array([[bool(own & each) for each in meanings] for own in words]) + 0.01
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    encode.passage_length = lambda text: 600
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(judge, "SentenceEncoder", lambda name, precision: encode)
        yield seen


def label(root, *gathering, judging=(), documents=DOCUMENTS, words="dictionary.tsv"):
    mlcl("clir", "gather", documents, *gathering, "--out", root / "q")
    dictionary = ["--dictionary", SAMPLE / words]
    mlcl("clir", "lattices", root / "q", *dictionary, *GERMAN, "--out", root / "l")
    mlcl("clir", "judge", root / "q", "--candidates", root / "l", *judging, "--out", root / "j")
    return read_json(root / "j" / "labels.json")


def tune(root, *options, epochs=4):
    data, folders = root / "data", ["--candidates", root / "l", "--labels", root / "j"]
    mlcl("clir", "prepare", DOCUMENTS, *folders, *GERMAN, "--out", data)
    binarise(data)
    model = train(data, root / "listwise", *LISTWISE, *options, "--max-epoch", epochs)
    printed = mlcl("clir", "report", data, model, "--out", root / "r").stdout
    return SimpleNamespace(
        data=data,
        model=model,
        printed=printed,
        metrics=read_json(root / "r/metrics.json"),
        page=(root / "r/report.html").read_text(encoding="utf-8"),
    )


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    root = tmp_path_factory.mktemp("taught")
    labels = label(root, "--log", LOG, words="products.tsv")
    return SimpleNamespace(root=root, labels=labels, **vars(tune(root, "--grown-lexicon")))


def test_the_teacher_tunes_and_the_true_judgements_agree(taught):
    truth, texts = read_qrels(SAMPLE / "collection/qrels.tsv"), read_queries(LOG)
    best = {query: max(grades, key=grades.get) for query, grades in truth.items()}

    def right_first(retriever):
        tests = taught.labels["splits"]["test"]
        return np.mean([retriever.search(texts[q], depth=1)[0][0] == best[q] for q in tests])

    assert taught.metrics["chosen"] == "listwise"
    assert right_first(Retriever(taught.data, taught.root / "r/model.pt")) > 0.9
    assert right_first(Retriever(taught.data)) < 0.3


def test_a_log_adds_to_the_made_queries(taught):
    assert taught.metrics["labels"]["train"].keys() == {"made", "teacher"}


def test_a_teachers_guess_needs_evidence_and_outvotes_no_entry(taught):
    """Each of the first has an entry. `bitte` goes with all products alike."""
    grown = read_json(taught.data / "grown.json")["entries"]
    analyser = Analyser("de")
    assert not grown.keys() & set(analyser.terms("Bank Feder Rolle bitte suche"))
    assert [row[0] for row in grown[analyser.term("messing")]] == ["brass"]


def test_the_headline_is_no_agreement_with_the_teacher(taught):
    verdict = re.search(r'<p class="verdict">(.*?)</p>', taught.page, re.S)[1]
    assert "That is not known" in verdict and "MAP" not in verdict and "%" not in verdict
    query, hit = re.search(
        r'<tr><td dir="auto">(.*?)</td>\s*<td.*?</td>\s*<td.*?class="note">(.*?)<',
        taught.page,
        re.S,
    ).groups()
    tuned = Retriever(taught.data, taught.root / "r/model.pt")
    assert tuned.search(html.unescape(query), depth=1)[0][0] == hit


def test_the_report_marks_what_rests_on_the_teacher(taught):
    assert taught.metrics["model_labelled"] == ["train", "dev", "test"]
    assert "dev and test figures rest on a model's labels" in taught.printed
    marked = re.findall(r">((?:dev|test) \w+)(<sup)?", taught.page)
    assert marked == [(name, "<sup") for name in ("dev MAP", "test MAP", "test nDCG")]
    assert taught.metrics["ms_from_text"] > 0 and "ω" not in taught.page


def test_untranslated_words_paste_into_a_glossary(taught, tmp_path):
    rows = html.unescape(re.search(r"<textarea.*?>(.*?)</textarea>", taught.page, re.S)[1])
    assert "stahl\t" in rows.splitlines() and "hahn" not in rows
    assert re.search(r"stahl <small>\d+</small> → <i>steel</i>", taught.page)
    (tmp_path / "g.tsv").write_text(rows.replace("\t\n", "\tcopper\n"), encoding="utf-8")
    options = ["--glossary", tmp_path / "g.tsv", "--out", tmp_path / "r"]
    mlcl("clir", "report", taught.data, taught.model, *options)
    assert "<textarea" not in (tmp_path / "r/report.html").read_text(encoding="utf-8")


def test_only_retrieved_documents_are_encoded_and_none_twice(tmp_path, write, encoded):
    log = write("log.txt", "Zange", "Zange Holz", "Zange Kupfer", "Zange Stahl", "Zange groß")
    encoded.clear()
    label(tmp_path, "--log", log, judging=["--retrieved", 3])
    assert 5 + 3 < len(encoded) <= 5 + 15
    assert all("pliers" in text or "Zange" in text for text in encoded)
    label(tmp_path, "--log", log)
    assert len(encoded) == len(set(encoded)) == 5 + 240


def test_clicks_overrule_the_teacher_by_count_and_position(tmp_path, write):
    """The teacher takes a Hahn for a tap. By count people want a chain, and by position a lock."""
    materials = {"Stahl": "steel", "Messing": "brass", "Kupfer": "copper", "Kunststoff": "plastic"}
    rows = ["query\tdocument\tclicks\tposition"]
    for german, english in materials.items():
        for size, adjective in (("groß", "large"), ("klein", "small")):
            rows.append(f"Hahn Kette Schloss {german} {size}\tchain-{english}-{adjective}\t9\t1")
            rows.append(f"Hahn Kette Schloss {german} {size}\tlock-{english}-{adjective}\t5\t8")
    log = write("log.txt", *read_queries(LOG).values(), "Hahn Kette Schloss Stahl groß")
    labels = label(tmp_path, "--log", log, "--clicks", write("clicks.tsv", *rows))
    assert Counter(labels["origins"].values())["clicks"] == 8
    tuned = tune(tmp_path)
    hits = Retriever(tuned.data, tuned.model).search("Hahn Kette Schloss Stahl groß", depth=1)
    assert hits[0][0] == "lock-steel-large"


def test_documents_alone_are_tuned_on_made_queries(tmp_path):
    labels = label(tmp_path)
    pliers = [
        labels["texts"][q] for q, own in labels["splits"]["train"].items() if "pliers" in min(own)
    ]
    assert any("zange" in text for text in pliers) and not any("pliers" in text for text in pliers)
    tuned = tune(tmp_path, epochs=1)
    assert tuned.metrics["model_labelled"] == ["train", "dev"]
    assert "That is not known" in tuned.page and "Sample queries" in tuned.page
    assert (
        Retriever(tuned.data, tmp_path / "r/model.pt").search("Zange", depth=1)[0][0][:6]
        == "pliers"
    )


def test_a_made_query_lacks_what_only_its_sentence_has(tmp_path):
    texts = (f"Both{n} twice{n} once{n}. Both{n} twice{n} again{n}." for n in range(60))
    write_lines(
        tmp_path / "d.jsonl", (json.dumps({"id": n, "text": t}) for n, t in enumerate(texts))
    )
    labels = label(tmp_path, documents=tmp_path / "d.jsonl")
    made = [(labels["texts"][q].split(), min(own)) for q, own in labels["splits"]["train"].items()]
    assert all(len(words) == 3 and {f"both{n}", f"twice{n}"} < set(words) for words, n in made)
    assert sum(f"once{n}" in words or f"again{n}" in words for words, n in made) < len(made) / 10


def test_steps_out_of_order_say_what_to_run(taught, shop, tmp_path):
    out = ["--candidates", taught.root / "l", "--out", tmp_path / "out"]
    assert "`mlcl clir gather`" in mlcl_error("clir", "judge", shop.root / "queries", *out)
    unjudged = ["--labels", taught.root / "q"]
    assert "`mlcl clir judge`" in mlcl_error("clir", "prepare", DOCUMENTS, *unjudged, *out)
