import datetime
import zipfile

import openpyxl
import pytest

from mlcl_plugins.clir.labels.logs import read_log
from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.translators.dictionaries import read_dictionary
from mlcl_plugins.clir.translators.glossary import read_glossary
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.tables import Table

PAIRS = [
    ["Chats of May"],
    [],
    [None, "Query", "Response", "day"],
    [None, '"Hi" she said', "two\nlines\twide", datetime.date(2024, 5, 1)],
    [None, 7, "+49 30", 2.5],
]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def opened(path):
    return Table(path, ("query", "response"), required=2)


def test_the_sheet_with_the_columns_is_read_with_the_numbers_of_its_rows(tmp_path):
    rows = list(opened(workbook(tmp_path / "t", notes=[["read me"]], chats=PAIRS)))
    assert [(row.line, *row.cells.values(), row.fields["day"]) for row in rows] == [
        (4, '"Hi" she said', "two\nlines\twide", "2024-05-01"),
        (5, "7", "+49 30", "2.5"),
    ]


def test_what_is_no_single_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="any of the sheets 'may', 'june'"):
        opened(workbook(tmp_path / "t.xlsx", may=PAIRS, june=PAIRS))
    with pytest.raises(InputError, match="is empty"):
        opened(workbook(tmp_path / "t.xlsx"))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "a,b")
    with pytest.raises(InputError, match="unpack it"):
        opened(tmp_path / "t.zip")


def test_rows_are_written_back_as_a_sheet_in_which_text_stays_text(tmp_path):
    table = opened(workbook(tmp_path / "t.xlsx", chats=[row[1:3] for row in PAIRS[2:]]))
    with table.writer(tmp_path / "o.csv", adds=["why"]) as write:
        for row in table:
            write(row, {"why": "echo"})
    assert (tmp_path / "o.csv").read_bytes().decode().split("\r\n") == [
        '\ufeff"Query","Response","why"',
        '"""Hi"" she said","two\nlines\twide","echo"',
        '"7","\'+49 30","echo"',
        "",
    ]
    with pytest.raises(InputError, match="writes no workbooks"):
        table.require_same_format(tmp_path / "o.xlsx")


def test_the_tables_of_retrieval(tmp_path):
    words = workbook(tmp_path / "words.xlsx", a=[["Zange", "pliers"], ["Säge", "saw"]])
    expected = [("Zange", "pliers"), ("Säge", "saw")]
    assert [rule[:2] for rule in read_glossary(words)] == expected
    assert [entry[:2] for entry in read_dictionary(words)] == expected
    log = workbook(tmp_path / "log.xlsx", a=[["rote Zange"], ["Säge, klein"]])
    assert read_log(log) == [(None, "rote Zange"), (None, "Säge, klein")]

    (tmp_path / "qrels").mkdir()
    workbook(tmp_path / "corpus.xlsx", a=[["id", "text"], [10, "pliers"]])
    workbook(tmp_path / "queries.xlsx", a=[["id", "text"], [1, "Zange"], [2, "Säge"]])
    workbook(tmp_path / "qrels/train.xlsx", a=[["query-id", "corpus-id", "score"], [1, 10, 2]])
    workbook(tmp_path / "qrels/dev.xlsx", a=[[2, 10, 1]])
    splits = read_collection(tmp_path).splits
    assert (splits["train"], splits["dev"]) == ({"1": {"10": 2}}, {"2": {"10": 1}})
