import csv
from concurrent.futures import ThreadPoolExecutor

import pytest

from mlcl_plugins.api import InputError
from mlcl_plugins.clir.labels.gathering import gather
from mlcl_plugins.clir.serving.feedback import COLUMNS, FeedbackFile
from mlcl_plugins.files.tables import Table


def rows(path):
    return [(r.cells["query"], r.cells["document"]) for r in Table(path, COLUMNS, required=2)]


@pytest.mark.parametrize("name", ["marks.tsv", "marks.CSV", "marks.jsonl", "marks"])
def test_any_query_is_read_back(tmp_path, name):
    typed = ['"Zange', '5" Säge, klein; "rot"', "a\tb\r\nc\u2028d", "# 寺", "=cmd|' /C calc'!A0"]
    feedback = FeedbackFile(tmp_path / "new" / name)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: feedback.add(text, 'd,"1', 3), typed * 20))
    FeedbackFile(tmp_path / "new" / name).add("later", "d2", None)
    *earlier, last = rows(tmp_path / "new" / name)
    stored = [*typed[:2], "a b c d", "# 寺", "cmd|' /C calc'!A0"]
    assert sorted(earlier) == sorted((text, 'd,"1') for text in stored * 20)
    assert last == ("later", "d2")


def test_the_marks_are_the_recipes_clicks(tmp_path, write):
    feedback = FeedbackFile(tmp_path / "marks.tsv")
    others = ["Hahn", "Bank", "Feder", "Rolle"]
    for mark in [("Zange", "a", 1), ("zange", "b", 3), *((text, "a", None) for text in others)]:
        feedback.add(*mark)
    found = gather(write("corpus.tsv", "a\tpliers", "b\ttongs"), clicks=tmp_path / "marks.tsv")
    grades = {found.texts[q]: own for qrels in found.splits.values() for q, own in qrels.items()}
    assert grades == {"Zange": {"a": 1, "b": 2}} | {text: {"a": 2} for text in others}


def test_an_id_stays_text_in_a_spreadsheet(tmp_path):
    FeedbackFile(tmp_path / "marks.csv").add("Zange", "=1+1", 1)
    assert list(csv.reader((tmp_path / "marks.csv").read_text().splitlines()))[1][1] == "'=1+1"


def test_a_file_that_was_edited_or_taken_away_goes_on(tmp_path):
    path = tmp_path / "marks.tsv"
    path.write_bytes("\ufeffquery\tdocument\tclicks\tposition\r\nalt\td0\t1\t1".encode())
    feedback = FeedbackFile(path)
    feedback.add("neu", "d1", 2)
    assert rows(path) == [("alt", "d0"), ("neu", "d1")]
    path.unlink()
    feedback.add("neuer", "d2", 2)
    assert path.read_text() == "query\tdocument\tclicks\tposition\nneuer\td2\t1\t2\n"


@pytest.mark.parametrize("name", ["qrels.tsv", "corpus.jsonl", "marks.tsv.gz"])
def test_another_file_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("q1\td1\t1")
    with pytest.raises(InputError, match=name):
        FeedbackFile(tmp_path / name)
    assert (tmp_path / name).read_text() == "q1\td1\t1"
