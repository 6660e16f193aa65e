"""Files that could be taken for something else, and outputs that could replace a user's own."""

import gzip
import json
import shutil

import pytest
from clir_search import LISTWISE, search
from commands import mlcl, mlcl_error

from mlcl_plugins.api import InputError, Retriever, evaluate_runs
from mlcl_plugins.clir.candidates.lists import Reading
from mlcl_plugins.clir.candidates.reading import read_all_candidates
from mlcl_plugins.clir.search.collection import read_collection, read_qrels, read_texts
from mlcl_plugins.text.analyser import Analyser

ANIMALS = {"1": "dog", "2": "cat"}


def translations(path, query_ids):
    reading = Reading(query_ids=query_ids)
    forests = list(read_all_candidates(path, reading, None, ids_path="ids"))
    return [reading.names.text(forest.symbols) for forest in forests]


@pytest.mark.parametrize(
    ("ids", "query_ids", "expected"),
    [
        ([0, 1, 2], "201", "abc"),
        (["0", "1", "2"], "201", "cab"),
        ([1, 2, 3], "312", "cab"),  # there is no sentence 3
        (["0", "1", "2"], "xyy", "abc"),
    ],
)
def test_json_numbers_count_sentences_and_strings_name_queries(write, ids, query_ids, expected):
    lines = (json.dumps({"id": key, "text": text}) for key, text in zip(ids, "abc", strict=True))
    assert translations(write("c", *lines), list(query_ids)) == list(expected)


def test_a_query_of_two_sentences_cannot_be_named(write):
    path = write("c", *(json.dumps({"id": key, "text": "a"}) for key in "123"))
    with pytest.raises(InputError, match="c:3: query '3' has 2 sentences"):
        translations(path, list("1233"))


def test_text_that_starts_like_fairseqs_output_is_text(write):
    lines = ["S-400 missile", "H-1 visa rules", "D-1 2 days"]
    assert translations(write("c", *lines), list("abc")) == lines
    assert "The format is plain" in mlcl("clir", "inspect", write("c", *lines)).stderr


def test_subwords_in_a_lattice_are_reported(write, capsys):
    translations(write("c", "((('dog@@',0,1),),(('ma',0,1),),)"), ["q"])
    assert "has subwords" in capsys.readouterr().err


@pytest.mark.parametrize(
    "lines",
    [
        ['{"id": 7, "_id": "d1", "text": "dog"}'],
        ['{"topic": "pets", "_id": "d1", "text": "dog"}'],
        ['{"_id": "d1", "text": "dog", "topic": ["a", "b"]}'],
        ['{"topic": "pets", "doc_id": "d1", "contents": "dog"}'],
        ["id,topic,text", "d1,pets,dog"],
        ["Topic\tDoc ID\tText", "pets\td1\tdog"],
    ],
)
def test_an_extra_column_is_not_taken_for_the_id(write, lines):
    assert [row[1:] for row in read_texts(write("c", *lines), titles=True)] == [("d1", "dog")]


def test_columns_that_cannot_be_told_apart_are_reported(write, capsys):
    with pytest.raises(InputError, match="as 'id' and 'query_id'"):
        list(read_texts(write("q", "id,query_id,text", "0,q1,hund"), titles=False))
    list(read_texts(write("c", "d1\tdogs.html\tDogs\tThey bark."), titles=True))
    assert "taken as id, text, title, and the others are ignored" in capsys.readouterr().err


def test_untidy_judgements_are_reported(tiny):
    qrels = ["q0 0 1 1", "q0 0 1 1", "q0 0 gone 1", "q9 0 2 1"]
    said = tiny(ANIMALS, ["dog"], qrels=qrels).stderr
    for oddity in (
        "1 judgement(s) are repeated",
        "1 relevant train documents are not in the corpus",
        "1 judged queries have no text",
        "the splits share queries",
    ):
        assert oddity in said


def test_weights_that_match_in_part_or_not_at_all_are_reported(write, shop):
    nbest = write("n", "0 ||| dog ||| LM0= -1 TM0= -2 ||| -3")
    said = mlcl("clir", "inspect", nbest, "--weights", write("w", "LM0 1", "tm0 1")).stderr
    assert "such as 'TM0'" in said and "such as 'tm0'" in said
    assert "warning" not in mlcl("clir", "inspect", nbest, "--weights", write("w", "LM0 1")).stderr
    assert "no score" in mlcl("clir", "inspect", shop.candidates / "dev.candidates").stderr


def test_scores_that_the_model_cannot_use_are_reported(shop, write):
    lines = (json.dumps({"id": 0, "text": t, "score": s}) for t, s in (("nut", -9), ("saw", -1)))
    options = ["--query", "Säge", "--candidates", write("c", *lines)]
    assert "ignores them" in mlcl("clir", "search", shop.data, *options).stderr


def test_gzipped_candidates_find_their_ids(tiny, tmp_path):
    def prepare(*arguments):
        for path in (tmp_path / "t").glob("*.candidates"):
            path.with_suffix(".candidates.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
        return mlcl(*arguments)

    tiny(ANIMALS, ["cat"], run=prepare)
    (tmp_path / "t/train.ids").write_text("other\n")
    source = tmp_path / "t/train.source"
    source.write_text("katze\n")
    command = [
        "clir",
        "search",
        tmp_path / "data",
        "--candidates",
        f"{tmp_path}/t/train.candidates.gz",
    ]
    assert mlcl(*command).stdout.split()[:3] == ["other", "Q0", "2"]
    assert "overwrite the input" in mlcl_error(*command, "--out", source)


def test_writing_queries_again_never_misaligns_their_translations(write, tmp_path):
    command = ["clir", "queries", write("q.tsv", "a\tHund!", "b\tKatze"), "--out", tmp_path / "t"]
    mlcl(*command)
    write("t/test.candidates", "dog", "cat")
    tokenised = write("t/test.source", "hund !", "katze")
    mlcl(*command)
    for changed in (["b\tKatze", "a\tHund!"], ["a\tMaus", "b\tKatze"]):
        write("q.tsv", *changed)
        assert "translates other sentences" in mlcl_error(*command)
    assert tokenised.read_text() == "hund !\nkatze\n"
    assert (tmp_path / "t/test.ids").read_text() == "a\nb\n"


def test_each_splits_judgements_are_written(shop):
    dev = read_collection(shop.collection).splits["dev"]
    assert read_qrels(shop.root / "queries" / "dev.qrels") == dev


def test_a_typed_query_has_no_self_match(tiny, tmp_path):
    tiny(ANIMALS, ["dog"], "--drop-self-matches")
    assert mlcl("clir", "search", tmp_path / "data", "--query", "dog").stdout.split()[2] == "1"


def test_the_report_leaves_a_users_folder_alone(shop, tuned, write):
    mine = write("mine/model.pt", "precious")
    assert "mlcl made" in mlcl_error("clir", "report", shop.data, tuned.ramp, "--out", mine.parent)
    assert mine.read_text() == "precious\n"


def test_training_does_not_resume_on_other_data(tuned, tiny, tools, tmp_path, capsys):
    tiny(ANIMALS, ["dog"])
    tools.binarise(tmp_path / "data")
    (tmp_path / "m").mkdir()
    shutil.copy(tuned.listwise, tmp_path / "m" / "checkpoint_last.pt")
    with pytest.raises(Exception, match="Cannot load") as caught:
        tools.train(tmp_path / "data", tmp_path / "m", *LISTWISE, "--max-epoch", 9)
    from mlcl_plugins._register import _report

    _report(caught.type, caught.value, caught.tb)
    assert capsys.readouterr().err.endswith("tuned on other data. Give another --save-dir.\n")


def test_the_untuned_posterior_query_can_be_deployed(shop):
    text = "Zange aus Stahl"
    best, posterior = (Retriever(shop.data, posterior=p) for p in (False, True))
    assert set(best.weighted_words(text)) < set(posterior.weighted_words(text))
    options = ["--query", text, "--posterior"]
    assert search(shop, *options).split()[2] == posterior.search(text)[0][0]
    exported = mlcl("clir", "export", "--format", "lucene", "--data", shop.data, *options).stdout
    assert [word.split("^")[0] for word in exported.split()[1:]] == [
        *posterior.weighted_words(text)
    ]


def test_parallel_text_may_end_in_blank_lines(shop, write, tmp_path):
    command = ["clir", "lattices", shop.root / "queries", "--out", tmp_path / "o", "--parallel"]
    source = write("s", "hund", "katze")
    mlcl(*command, source, write("t", "dog", "cat", ""))
    assert "unequal" in mlcl_error(*command, source, write("t", "dog", "cat", "mouse"))


def test_language_codes(tiny):
    assert Analyser("eng").with_usual_stopwords().terms("the dogs") == ["dog"]
    assert "em has no stemmer" in tiny(ANIMALS, ["dog"], "--doc-lang", "em").stderr


@pytest.mark.skipif(not shutil.which("perl"), reason="gdeval is a Perl script")
def test_a_measure_that_needs_numeric_ids():
    found = evaluate_runs({"q": {"a": 4}}, {"r": {"q": {"b": 2, "a": 1}}}, measures=["ERR@10"])
    assert found["r"]["ERR@10"] == pytest.approx(15 / 16 / 2, abs=1e-4)
