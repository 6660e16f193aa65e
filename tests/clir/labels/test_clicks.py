"""Clicks and logs as people save them, and the splits that they are gathered into."""

import json

import pytest

from mlcl_plugins.clir.labels import gathering
from mlcl_plugins.clir.labels.clicks import read_clicks
from mlcl_plugins.clir.labels.gathering import gather
from mlcl_plugins.clir.labels.logs import read_log
from mlcl_plugins.files.errors import InputError

HEADER = "query\tdocument\tclicks\tposition"


@pytest.fixture
def documents(write):
    return write("c/corpus.tsv", *(f"{key}\tsome words" for key in "abcd"))


def clicked(count):
    return [f"clicked {n}\ta\t1\t1" for n in range(count)]


def test_clicks_are_summed_and_corrected_for_position(documents, write):
    rows = ["Hahn\ta\t6\t1", "hahn \tb\t2\t4", "HAHN\tb\t8\t", "Hahn\tc\t1\t1", "Hahn\td\t0\t2"]
    rows += ["Zange\ta\t1\t50", "Zange\tb\t5\t1", "nichts\ta\t0\t1"]
    found = gather(documents, clicks=write("clicks.tsv", HEADER, *rows, *clicked(3)))
    ids = {text: query for query, text in found.texts.items()}
    grades = {query: own for qrels in found.splits.values() for query, own in qrels.items()}
    assert len(ids) == 5 and "nichts" not in ids
    assert grades[ids["Hahn"]] == {"a": 1, "b": 2, "c": 0}  # of 6, 8 + 8 and 1
    # The weights sum to log2(1 + evidence), and a far position counts as the tenth.
    assert found.weights[ids["Zange"]] == pytest.approx({"a": 4 * 10 / 15, "b": 4 * 5 / 15})
    assert found.weights[ids["clicked 0"]] == {"a": 1}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("c.tsv", [HEADER, "Hahn, groß\td 1\t2\t3"]),
        ("c.tsv", ["Hahn, groß\td 1\t6"]),
        ("c.csv", ["Clicks in May", "", "Rank;Doc ID;Query;Count", "3,0;d 1;Hahn, groß;2", ";;;"]),
        ("c.jsonl", ['{"query": "Hahn, groß", "doc": "d 1", "clicked": true, "position": 6}']),
    ],
)
def test_tables_of_clicks(write, name, lines):
    assert [click[:3] for click in read_clicks(write(name, *lines))] == [("Hahn, groß", "d%201", 6)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("\ta\t1\t1", "the query is empty"),
        ("Hahn\t\t1\t1", "the document is empty"),
        ("Hahn", "1 field"),
        ("Hahn\ta\tmany\t1", "'many' is not a finite number"),
        ("Hahn\ta\t-1\t1", "no count of clicks"),
        ("Hahn\ta\t0.5\t1", "no count of clicks"),
        ("Hahn\ta\t1\t0", "Count positions from 1"),
    ],
)
def test_a_malformed_click_gets_its_line(write, row, cause):
    with pytest.raises(InputError, match=f"clicks.tsv:3: .*{cause}"):
        list(read_clicks(write("clicks.tsv", HEADER, "Zange\ta\t1\t1", row)))


def test_clicks_on_unknown_documents(documents, write, capsys):
    gather(documents, clicks=write("some.tsv", HEADER, *clicked(5), "Hahn\tgone\t1\t1"))
    assert "some.tsv:7: no document has the id 'gone'" in capsys.readouterr().err
    with pytest.raises(InputError, match="Use the same ids"):
        gather(documents, clicks=write("all.tsv", HEADER, "Hahn\tgone\t1\t1"))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("log.txt", ["Hahn, groß", "", "???", '"Zange" 12']),
        ("log.txt", ["Query", "Hahn, groß", '"Zange" 12']),
        ("log.csv", ["Hahn, groß", '"""Zange"" 12"']),
        ("log.csv", ['"Hahn, groß";;', '"""Zange"" 12";;']),
        ("log.csv", ["sep=,", '"Hahn, groß"', '"""Zange"" 12"']),
        ("log.csv", ["n,query", "1,", "2,", "3,", '4,"Hahn, groß"', '5,"""Zange"" 12"']),
        ("log.csv", ["Query", '"Hahn, groß"', '"Zange" 12']),
        ("log.csv", ['q1,"Hahn, groß"', 'q2,"""Zange"" 12"']),
        ("log.tsv", ["q1\tHahn, groß", 'q2\t"""Zange"" 12"']),
        ("log.csv", ["time,Search term", '1,"Hahn, groß"', '2,"""Zange"" 12"']),
        ("log.tsv", ["id;query", "q1;Hahn, groß", 'q2;"""Zange"" 12"']),
        ("log.txt", ["ID,Query", 'q1,"Hahn, groß"', 'q2,"""Zange"" 12"']),
        ("log.jsonl", [json.dumps({"query": text}) for text in ("Hahn, groß", '"Zange" 12')]),
    ],
)
def test_logs(write, name, lines):
    assert [text for _, text in read_log(write(name, *lines))] == ["Hahn, groß", '"Zange" 12']


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("log.tsv", ["Hahn\t12", "Zange\t3"]),
        ("log.tsv", ["Hahn\t2024-05-01 10:00", "Zange\t2024-05-01 10:02"]),
        ("log.csv", ["Hahn,anna", "kleine Zange,ben"]),
        ("log.csv", ["Hahn, groß", "Zange, klein"]),
        ("log.tsv", ["2024-05-01\tanna\tHahn", "2024-05-01\tben\tZange"]),
    ],
)
def test_a_log_whose_queries_are_not_plainly_second_needs_a_header(write, name, lines):
    with pytest.raises(InputError, match=r":1: .* is the query. Put a header"):
        read_log(write(name, *lines))


def test_a_log_with_ids_or_times_needs_no_header(write):
    log = write("log.tsv", "2024-05-01T10:00\t3月の祭り\t12", "PLAIN-2\tZange M8\t3")
    assert [text for _, text in read_log(log)] == ["3月の祭り", "Zange M8"]


@pytest.mark.parametrize(("count", "chooser"), [(99, "teacher"), (100, "clicks")])
def test_clicks_outrank_the_teacher(documents, write, count, chooser):
    log = write("log.txt", "Clicked  0", *(f"logged {n % 200}" for n in range(300)))
    found = gather(documents, log=log, clicks=write("clicks.tsv", HEADER, *clicked(count)))
    counts = found.counts()
    assert counts["dev"] == counts["test"] == {chooser: 20 if chooser == "clicks" else 40}
    assert sum(own.get("teacher", 0) for own in counts.values()) == 200
    assert sum(map(len, found.splits.values())) == len(set(found.texts.values())) == 200 + count


def test_test_judgements_stay_out_of_tuning(documents, write):
    write("c/queries.tsv", "t\tlogged 0")
    write("c/qrels/test.tsv", "t 0 a 1")
    found = gather(documents.parent, log=write("log.txt", *(f"Logged {n}" for n in range(11))))
    assert found.splits["test"] == {"t": {"a": 1}}
    assert found.counts() == {
        "train": {"teacher": 8},
        "dev": {"teacher": 2},
        "test": {"judgements": 1},
    }


def test_a_long_log_keeps_its_commonest(documents, write, monkeypatch):
    monkeypatch.setattr(gathering, "MAX_QUERIES", 5)
    found = gather(documents, log=write("log.txt", *"abcdefghij", *"fghij"))
    assert sorted(found.texts.values()) == list("fghij")


def test_misnamed_judgements_are_not_passed_over(documents, write):
    write("c/queries.tsv", "t\tHahn")
    write("c/qrels/mine.tsv", "t 0 a 1")
    with pytest.raises(InputError, match="Add qrels/train"):
        gather(documents.parent)
