"""Preparing data: what is reported, what is refused, and that a failure loses nothing."""

import json
import math
import resource
import shutil

import pytest
from commands import mlcl, mlcl_error

from mlcl_plugins.api import Retriever, evaluate_runs
from mlcl_plugins.clir.search.runs import read_run
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.text.analyser import Analyser

ANIMALS = {"1": "dog", "2": "cat"}


def search(tmp_path, *options):
    mlcl("clir", "search", tmp_path / "data", "--out", tmp_path / "run", *options)
    return read_run(tmp_path / "run")


def test_ties_fall_as_in_trec_eval_for_tuning_and_evaluation(tmp_path, tiny):
    tiny({"c": "dog", "b": "dog", "x": "cat", "y": "cat"}, ["dog"], qrels=["q0 0 b 1"])
    run = search(tmp_path)
    assert list(run["q0"]) == ["c", "b"]
    assert run["q0"]["b"] == pytest.approx(math.log(2) / 2.2)  # in half the documents: positive
    assert evaluate_runs({"q0": {"b": 1}}, {"run": run})["run"]["map"] == 0.5
    data = PreparedData(tmp_path / "data")
    ranking = data.index.search(data.index.query("dog"), 10)
    assert data.split("dev").judged[0].measure(ranking)["map"] == 0.5
    assert list(search(tmp_path, "--depth", 1)["q0"]) == ["c"]


def test_empty_things_are_counted_and_shift_nothing(tmp_path, tiny):
    result = tiny({"a": "dog", "b": "", "c d": "cat"}, ["unseen", "", "cat"])
    assert "1 document(s) have no words" in result.stderr
    assert "1 of 3 sentences have no translation" in result.stderr
    assert {q: list(found) for q, found in search(tmp_path, "--depth", 99).items()} == {
        "q2": ["c%20d"]
    }
    assert Retriever(tmp_path / "data").search("x", translation="") == []


def test_self_matches_are_dropped_on_request(tmp_path, tiny, write):
    tiny({"q0": "dog dog", "a": "dog cat"}, ["dog"])
    assert list(search(tmp_path)["q0"]) == ["q0", "a"]
    arguments = ["clir", "evaluate", write("qrels", "q0 0 a 1"), tmp_path / "run", "--json"]
    for options, expected in (([], 0.5), (["--drop-self-matches"], 1)):
        assert (
            json.loads(mlcl(*arguments, *options).stdout)[str(tmp_path / "run")]["map"] == expected
        )
    tiny({"q0": "dog dog", "a": "dog cat"}, ["dog"], "--drop-self-matches")
    assert list(search(tmp_path)["q0"]) == ["a"]


def test_omega_is_chosen_by_the_oracle(tmp_path, tiny):
    """The grade 2 document is long, so `right` must outweigh the grade 1 document's `wrong`."""
    documents = {"best": "right " + "filler " * 9, "fair": "wrong", "other": "thing"}
    tiny(documents, ["((('wrong',-1,1),('right',-2,1),),)"], qrels=["q0 0 best 2", "q0 0 fair 1"])
    assert PreparedData(tmp_path / "data").proxy.omega[1] > 0.5


def test_ids_that_match_nothing(tmp_path, tiny, write):
    assert "Use the same ids" in tiny({"a": "x"}, ["x"], qrels=["q0 0 b 1"], run=mlcl_error)
    assert "Use the same ids" in tiny({"a": "x"}, ["x"], qrels=["q9 0 a 1"], run=mlcl_error)
    message = mlcl_error("clir", "evaluate", write("q", "1 0 a 1"), write("r", "2 Q0 a 1 1 x"))
    assert "no query id, such as '2'" in message
    assert "is unknown" in mlcl_error(
        "clir", "evaluate", tmp_path / "q", write("r", "1 Q0 a 1 1 x"), "--measure", "best"
    )


@pytest.mark.parametrize(
    ("name", "lines", "says"),
    [
        ("t/dev.candidates", ["x"], "has 1 sentences, but"),
        ("t/dev.candidates", ["x", "x", "x"], "has only 2 lines"),
        ("t/dev.ids", ["q0", "q1", "q0"], "dev.ids:3: query 'q0' appeared"),
        ("t/dev.ids", ["7", "8"], "no id is that of a dev query"),
        ("t/dev.source", ["one"], "unequal line counts"),
        (
            "c/corpus.jsonl",
            [json.dumps({"_id": key, "text": "x"}) for key in "aba"],
            "corpus.jsonl:3: the id 'a' is taken",
        ),
    ],
)
def test_a_failed_prepare_loses_nothing(tmp_path, tiny, write, name, lines, says):
    tiny({"a": "x"}, ["x", "x"])
    before = search(tmp_path)
    write(name, *lines)
    folders = [tmp_path / "c", "--candidates", tmp_path / "t", "--out", tmp_path / "data"]
    assert says in mlcl_error("clir", "prepare", *folders)
    assert search(tmp_path) == before


def test_a_full_disk_keeps_the_old_data(shop, tmp_path):
    data = shutil.copytree(shop.data, tmp_path / "data")
    before = mlcl("clir", "search", data).stdout
    arguments = ["clir", "prepare", shop.collection, "--candidates", shop.candidates, "--out", data]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in (100, 10_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            message = mlcl_error(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert "free space" in message
    assert list(tmp_path.iterdir()) == [data]
    assert mlcl("clir", "search", data).stdout == before


def test_outputs_never_replace_what_is_not_ours(shop, tmp_path, write):
    mine = write("folder/notes.txt", "mine").parent
    for arguments in (
        ["queries", shop.collection],
        ["lattices", shop.root / "queries", *shop.parallel],
        ["prepare", shop.collection, "--candidates", shop.candidates],
    ):
        assert "not a folder of" in mlcl_error("clir", *arguments, "--out", mine)
    mlcl("clir", "queries", shop.collection, "--out", tmp_path / "queries")
    translations = write("queries/dev.candidates", "mine")
    mlcl("clir", "queries", shop.collection, "--out", tmp_path / "queries")
    assert translations.read_text() == (mine / "notes.txt").read_text() == "mine\n"


def test_untidy_judgements_are_reported(tiny):
    qrels = ["q0 0 1 1", "q0 0 1 1", "q0 0 gone 1", "q9 0 2 1"]
    said = tiny(ANIMALS, ["dog"], qrels=qrels).stderr
    for oddity in (
        "1 judgement(s) are repeated",
        "1 relevant train documents are not in the corpus",
        "1 judged queries have no text",
        "the splits share all their queries",
    ):
        assert oddity in said


def test_language_codes(tiny):
    assert Analyser("eng").with_usual_stopwords().terms("the dogs") == ["dog"]
    assert "em has no stemmer" in tiny(ANIMALS, ["dog"], "--doc-lang", "em").stderr


@pytest.mark.parametrize(
    ("judgement", "says"), [("q0 0 1 0", "no grade from 1"), ("q0 0 gone 1", "Use the same ids")]
)
def test_nothing_to_find_is_told_before_a_translator_is_trained(tiny, tmp_path, judgement, says):
    assert says in tiny(ANIMALS, ["dog"], qrels=[judgement], run=mlcl_error)
    assert says in mlcl_error("clir", "queries", tmp_path / "c", "--out", tmp_path / "queries")


def test_nothing_to_learn_is_told_before_tuning(tiny):
    assert "left to find" in tiny({"q0": "dog"}, ["dog"], "--drop-self-matches", run=mlcl_error)
    assert "has a word of its relevant documents" in tiny(ANIMALS, ["cat"]).stderr
    assert "only the listwise loss can learn" in tiny(ANIMALS, ["dog"]).stderr
    said = tiny(ANIMALS, ["((('cat',-1,1),('dog',-2,1),),)"]).stderr
    assert "listwise" not in said and "cannot improve" not in said


@pytest.mark.parametrize(("terms", "pairs"), [(200, 400), (201, 0)])
def test_a_long_sentence_without_alignments_gets_no_pairs(tiny, tmp_path, terms, pairs):
    source = " ".join(f"s{number}" for number in range(terms))
    said = tiny(ANIMALS, ["dog cat"], "--no-grow", sources=[source]).stderr
    assert len(PreparedData(tmp_path / "data").names.features) == pairs
    assert ("only where they have alignments" in said) == (not pairs)
