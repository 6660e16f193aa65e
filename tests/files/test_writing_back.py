"""What a table's writer does not change comes back as it came."""

import codecs

import pytest

from mlcl_plugins.files.tables import Table

GERMAN = "Die Schuhe können Sie natürlich in der nächsten Größe zurückschicken"
CSV = 'Chats\r\nquery;response\r\n"a\r\nb";"Größe\nprüfen"\r\nc;schön grün\nd;für Sie'
LINES = '{"query":"a",  "response":"schön grün"}\r\n {"query":"b","response":"Größe","n":1E400}\n'
ARRAY = '{"v": 1.10,\r\n "data": [\r\n  {"query": "ä", "response": "Größe"},\r\n  {"query": "c", '
ARRAY += '"response": "schön grün"}\r\n ], "more": [{"x": 1}]}\r\n'


def copied(tmp_path, name, content, changes=None, adds=()):
    (tmp_path / name).write_bytes(content)
    columns = ("query", "response", "turns")
    rows = []
    table = Table(
        tmp_path / name,
        columns,
        required=2,
        nested=["turns"],
        on_fault=lambda e: rows.append(e.row),
    )
    for row in table:
        rows.append(row)
    with table.writer(tmp_path / "out", adds=adds) as write:
        for row in rows:
            write(row, changes or {})
    return (tmp_path / "out").read_bytes()


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "cp1252"),
    ],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [("t.csv", CSV), ("t.jsonl", LINES), ("t.json", ARRAY), ("t.tsv", "schön\tgrün\rfür\tGröße\r")],
    ids=range(4),
)
def test_every_byte_comes_back(tmp_path, name, text, mark, encoding):
    content = mark + text.replace("schön grün", GERMAN).encode(encoding)
    assert copied(tmp_path, name, content) == content


def test_an_encoding_that_shows_late_comes_back(tmp_path):
    content = ("query,response\n" + "a,b\n" * 20_000 + f"Schuhe,{GERMAN}\n").encode("cp1252")
    assert copied(tmp_path, "t.csv", content) == content


def test_a_change_leaves_the_other_fields_as_they_are_spelt(tmp_path):
    line = '{{"query":"\\u00e9", "turns": [ {{"p":0.10000000000000000001}}{} ], '
    line += '"response":1E400{}}}\r\n'
    content = line.format(', {"x": "]"}', "").encode()
    written = copied(tmp_path, "t.jsonl", content, {"turns": slice(1), "reason": "echo"})
    assert written.decode() == line.format("", ', "reason": "echo"')


def test_a_number_is_read_as_it_is_spelt(tmp_path):
    (tmp_path / "t").write_text('{"query": 1E400, "response": 0.10000000000000000001}')
    (row,) = Table(tmp_path / "t", ("query", "response"), required=2)
    assert list(row.fields.values()) == ["1E400", "0.10000000000000000001"]


def test_a_last_row_without_an_ending_stays_apart_from_a_later_one(tmp_path):
    (tmp_path / "t").write_text("a\tb\nc\td")
    table = Table(tmp_path / "t", ("query", "response"), required=2)
    with table.writer(tmp_path / "out") as write:
        for row in reversed(list(table)):
            write(row)
    assert (tmp_path / "out").read_text() == "c\td\na\tb\n"


def test_a_list_in_a_string_is_shortened_there(tmp_path):
    line = '{{"query": "a", "response": "b", "turns": "[1E400{}]"}}\n'
    written = copied(tmp_path, "t.jsonl", line.format(",2").encode(), {"turns": slice(1)})
    assert written.decode() == line.format("")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "t.csv",
            b"query,response\r\na,b,c\r\nd,e\r\n",
            b"query,response,why\r\na,b,c\r\nd,e,echo\r\n",
        ),
        (
            "t.jsonl",
            b'{"query": "cut\n{"query":"a","response":"b"}\n{"query": 1}\n\0\n',
            b'{"query": "cut\n{"query":"a","response":"b", "why": "echo"}\n{"query": 1}\n\0\n',
        ),
    ],
    ids=range(2),
)
def test_a_bad_row_is_written_as_it_came(tmp_path, name, content, expected):
    assert copied(tmp_path, name, content, {"why": "echo"}, adds=["why"]) == expected
