"""Documents, queries and judgements, however they are saved."""

import pytest

from mlcl_plugins.api import InputError
from mlcl_plugins.clir.search.collection import (
    read_collection,
    read_qrels,
    read_queries,
    read_texts,
)
from mlcl_plugins.clir.search.runs import read_run


@pytest.mark.parametrize(
    "lines",
    [
        ["007 0 NA 2", "007\tQ0\t1e3\t0", "", "007 0 NA 2"],
        ["007 NA 2", "007  1e3 0"],
        ["007\tNA\t2.0", "007\t1e3\t0"],
        ["Judgements", "Doc ID;Relevance;Query ID;Note", '"NA";2,0;007;"a;b"', ";;;", "1e3;0;007;"],
        ["query-id\tcorpus-id\tscore\tnote", "007\tNA\t2\t1", "007\t1e3\t0\t1"],
        ['{"qid": "007", "docid": "NA", "rel": 2}', '{"qid": "007", "docid": "1e3", "rel": 0}'],
    ],
)
def test_judgements_however_saved(write, lines):
    assert read_qrels(write("qrels", *lines)) == {"007": {"NA": 2, "1e3": 0}}


@pytest.mark.parametrize(
    ("reader", "lines", "says"),
    [
        (read_qrels, ["1 0 a 1", "1 0 a 2"], "f:2: 'a' has grade 1"),
        (read_qrels, ["1 0 a 1", "1 0 b"], "f:2: 3 field"),
        (read_qrels, ["1 0 a 1", "1 0 b yes"], "f:2: the grade 'yes'"),
        (read_qrels, ["1 0 a 0.5"], "f:1: the grade '0.5' is not whole"),
        (read_run, ["1 Q0 a 1 1 x", "1 Q0 a 2 0 x"], "f:2: 'a' is listed twice"),
        (read_run, ["1 Q0 a 1 nan x"], "f:1: the score 'nan'"),
        (read_run, ["1 0 a 1"], "f:1: 4 field"),
        (read_queries, ["1\ta", "1\tb"], "f:2: the id '1' has another text"),
        (read_queries, ["x" * 600 + "\ta"], "f:1: the id .* too long"),
    ],
)
def test_malformed_retrieval_files(write, reader, lines, says):
    with pytest.raises(InputError, match=says):
        reader(write("f", *lines))


def test_one_qrels_file_is_split_by_query_text(tmp_path, write):
    write("c/corpus.tsv", "d\ttext")
    write("c/queries.tsv", *(f"q{n}\t{'Text' if n % 2 else 'text '} {n // 2}" for n in range(40)))
    write("c/qrels.txt", *(f"q{n} 0 d 1" for n in range(40)))
    splits = read_collection(tmp_path / "c").splits
    texts = {name: {int(query[1:]) // 2 for query in qrels} for name, qrels in splits.items()}
    assert {name: len(own) for name, own in texts.items()} == {"train": 12, "dev": 4, "test": 4}
    assert len(set().union(*texts.values())) == 20

    (tmp_path / "c/qrels").mkdir()
    (tmp_path / "c/qrels.txt").rename(tmp_path / "c/qrels/test.txt")
    with pytest.raises(InputError, match="only test judgements"):
        read_collection(tmp_path / "c")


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


def test_a_query_of_several_splits_is_not_learned_from(write, tmp_path):
    write("c/corpus.tsv", "id\ttext", "d\tdog")
    write("c/queries.tsv", "id\ttext", *(f"{key}\tFrage {key}" for key in "abcd"))
    for split, keys in (("train", "abcd"), ("dev", "cd"), ("test", "d")):
        write(f"c/qrels/{split}.tsv", *(f"{key} 0 d 1" for key in keys))
    splits = read_collection(tmp_path / "c").splits
    assert {name: "".join(own) for name, own in splits.items()} == {
        "train": "ab",
        "dev": "c",
        "test": "d",
    }
