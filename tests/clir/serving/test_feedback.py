import csv
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mlcl_plugins.api import InputError
from mlcl_plugins.clir.labels.clicks import read_clicks
from mlcl_plugins.clir.labels.gathering import gather
from mlcl_plugins.clir.serving.feedback import COLUMNS, FeedbackFile
from mlcl_plugins.files.tables import Table


def rows(path):
    return [(r.cells["query"], r.cells["document"]) for r in Table(path, COLUMNS, required=2)]


@pytest.mark.parametrize("name", ["marks.tsv", "marks.CSV", "marks.jsonl", "marks"])
def test_any_query_is_stored_once_and_read_back(tmp_path, name):
    typed = ['"Zange', '5" Säge, klein; "rot"', "a\tb\r\nc\u2028d", "# 寺", "=cmd|' /C calc'!A0"]
    feedback = FeedbackFile(tmp_path / "new" / name)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: feedback.add(text, 'd,"1', 3), typed * 20))
    FeedbackFile(tmp_path / "new" / name).add("later", "d2", None)
    *earlier, last = rows(tmp_path / "new" / name)
    stored = [*typed[:2], "a b c d", "# 寺", "cmd|' /C calc'!A0"]
    assert sorted(earlier) == sorted((text, 'd,"1') for text in stored)
    assert last == ("later", "d2")


@pytest.mark.parametrize("name", ["marks.tsv", "marks.csv", "marks.jsonl"])
def test_a_file_of_version_1_goes_on_and_each_visitor_has_their_own_marks(tmp_path, name):
    """Never regenerate the fixture."""
    path = Path(shutil.copy(Path(__file__).with_name("feedback-1") / name, tmp_path))
    old = [("Zange", "a"), ("Zange", "a"), ('"5" Säge, klein', "b")]
    assert rows(path) == old
    feedback, other_process = FeedbackFile(path), FeedbackFile(path)
    opened = path.read_bytes()
    assert rows(path) == old and feedback.marked("Zange", visitor="anna") == []
    for visitor, document in (("anna", "a"), ("anna", '=1,"'), ("ben", "a")):
        feedback.add("Zange", document, 1, visitor=visitor)
        other_process.add(" zange", document, 2, visitor=visitor)
    assert len(list(read_clicks(path))) == 6
    assert other_process.marked("ZANGE", visitor="anna") == ["a", '=1,"']
    assert feedback.marked("Säge", visitor="anna") == feedback.marked("Zange", visitor="cem") == []
    for document in ("a", "a", '=1,"'):
        feedback.withdraw("Zange", document, visitor="anna")
    assert rows(path) == [*old, ("Zange", "a")] and feedback.marked("Zange", visitor="ben") == ["a"]
    feedback.withdraw("Zange", "a", visitor="ben")
    assert path.read_bytes() == opened and list(tmp_path.iterdir()) == [path]


def test_a_new_file_is_private_and_does_not_link_a_visitors_queries(tmp_path):
    feedback = FeedbackFile(path := tmp_path / "marks.tsv")
    for query in ("Zange", "Hahn"):
        feedback.add(query, "a", 1, visitor="secret")
    keys = {line.split("\t")[4] for line in path.read_text().splitlines()[1:]}
    assert len(keys) == 2 and "secret" not in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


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
    assert path.read_text().startswith(
        "query\tdocument\tclicks\tposition\tkey\tlang\nneuer\td2\t1\t2\tk"
    )


@pytest.mark.parametrize(
    ("separator", "quote", "encoding"),
    [(";", "", "utf-8-sig"), (",", '"', "utf-8"), (",", "", "cp1252"), ("\t", "", "utf-16")],
)
def test_a_file_that_a_spreadsheet_saved_goes_on(tmp_path, separator, quote, encoding):
    feedback = FeedbackFile(path := tmp_path / "marks.csv")
    typed = ["große Säge für Möbel", "Schlüssel für die Tür"]
    for query in typed:
        feedback.add(query, "a", 1, visitor="anna")
    saved = path.read_text().replace(",", quote + separator + quote).splitlines()
    path.write_bytes("".join(f"{quote}{line}{quote}\r\n" for line in saved).encode(encoding))
    feedback.add("寺", "b", 2)
    assert rows(path) == [(typed[0], "a"), (typed[1], "a"), ("寺", "b")]
    assert feedback.marked(typed[0], visitor="anna") == ["a"]


@pytest.mark.parametrize("name", ["qrels.tsv", "corpus.jsonl", "marks.tsv.gz"])
def test_another_file_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("q1\td1\t1")
    with pytest.raises(InputError, match=name):
        FeedbackFile(tmp_path / name)
    assert (tmp_path / name).read_text() == "q1\td1\t1"
