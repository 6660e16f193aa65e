import csv
import io
import json
import random

import pytest

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.tables import Table, tsv_line

COLUMNS = ("query", "response", "quality")


@pytest.fixture
def read(tmp_path):
    def rows(content, name="t.tsv"):
        (tmp_path / name).write_text(content, encoding="utf-8", newline="")
        table = Table(tmp_path / name, COLUMNS, required=2)
        return [(row.cells["query"], row.cells["response"]) for row in table]

    return rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", "query\tresponse\nhi, you\tyes\n"),
        ("t.tsv", "hi, you\tyes\n"),
        ("t.tsv", "hi, you\tyes\t3\textra\tmore\n"),
        ("t.tsv", '"query"\t"response"\n"hi, you"\t"yes"\n'),
        ("t.tsv", "Chats, May\n\n QUERY \tResponse\t\n\t\t\nhi, you\tyes\t\n\n"),
        ("t.txt", 'id,Response,Query\n7,yes,"hi, you"\n'),
        ("t.csv", '"hi, you",yes\n'),
        ("t.csv", "sep=;\nquery;response;quality\nhi, you;yes;3,5\n"),
        ("t.csv", "query;response\nhi, you;yes\nquery;response\n"),
        ("t.jsonl", '{"Query": "hi, you", "response": "yes", "quality": null, "x": [1]}\n\n'),
    ],
)
def test_tables_as_people_save_them(read, name, content):
    assert read(content, name) == [("hi, you", "yes")]


def test_quotes_in_a_plain_tsv_are_text(read):
    rows = [('"open', "a"), ("b", 'shut"'), ('"Jaws"', '"yes", she said')]
    for count in (1, 2, 3):
        assert read("".join(f"{q}\t{r}\n" for q, r in rows[:count])) == rows[:count]


def test_quoting_that_starts_late_in_a_tsv_is_understood(read):
    content = "a\tb\n" * 5000 + 'c\t"two\nlines, ""quoted"""\n'
    assert read(content)[5000:] == [("c", 'two\nlines, "quoted"')]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "query,response\na,b,c\n", "t.csv:2: 3 field"),
        ("t.csv", 'query,response\na,"b\nc,d\n', "t.csv:2: a quote opens"),
        ("t.tsv", "query\tresponse\tQuery\n", "t.tsv:1: 'query' is named twice"),
        ("t.txt", "query,reply\na,b\n", "t.txt:1: the header has no column 'response'"),
        (
            "t.jsonl",
            '{"query": "a", "response": "b"}\n{"query": "a"}',
            "t.jsonl:2: there is no 'response'",
        ),
        ("t.jsonl", '{"query": ["a"], "response": "b"}', "t.jsonl:1: 'query' is nested"),
    ],
)
def test_faults_are_located(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_lone_cr_before_a_quote_is_a_blank(read):
    assert read('hi,\r"a,\nb"\n', "t.csv") == [("hi", "a,\nb")]


def random_rows(seed):
    chance = random.Random(seed)
    cells = ["x" + "".join(chance.choices('a好 ,;|"\t\n', k=4)) + "y" for _ in range(8)]
    return list(zip(cells[::2], cells[1::2], strict=True))


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_what_the_csv_module_writes_reads_back(read, delimiter):
    for seed in range(60):
        stream = io.StringIO()
        csv.writer(stream, delimiter=delimiter).writerows([COLUMNS[:2], *random_rows(seed)])
        assert read(stream.getvalue(), "t.csv") == random_rows(seed)


def test_our_tsv_and_json_lines_read_back(read):
    for rows in map(random_rows, range(60)):
        assert read("\n".join(map(tsv_line, [COLUMNS[:2], *rows]))) == rows
        assert (
            read("\n".join(json.dumps(dict(zip(COLUMNS, r, strict=False))) for r in rows)) == rows
        )


def test_mutated_files_give_a_result_or_our_own_error(tmp_path):
    from fuzz_dialog import fuzz

    outcomes = fuzz(tmp_path, inputs=1500, seed=0)
    assert outcomes["read"] > 100 and outcomes["refused"] > 100


def test_a_long_field_is_read_and_the_callers_limit_stays(read):
    limit = csv.field_size_limit()
    assert read(f'query,response\na,"{"x" * (limit + 1)}"\n', "t.csv") == [("a", "x" * (limit + 1))]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("quoted", ['"two\nlines"', '"a ""b"""', '"a\tb"'])
def test_one_stray_quote_in_a_quoted_tsv_is_named(read, capsys, quoted):
    start = f"query\tresponse\nx\t{quoted}\n" + "a\tb\n" * 300
    line = start.count("\n") + 1
    with pytest.raises(InputError, match=f"t.tsv:{line}: a quote opens"):
        read(start + 'c\t"oops\nd\te\n')
    rows = read(start + 'c\t"Hi" she said\n')
    assert rows[0] == ("x", next(csv.reader([quoted]))[0])
    assert rows[-1] == ("c", '"Hi" she said')
    assert f"t.tsv:{line}: a stray quote" in capsys.readouterr().err


def test_a_stray_quote_does_not_hide_the_quoted_field_after_it(read):
    with pytest.raises(InputError, match=r"t.tsv:2: a quote opens"):
        read('query\tresponse\na\t"oops\nb\t"c ""d"""\n')


def test_prose_with_many_quotes_stays_text_and_a_doubt_is_said(read, capsys):
    rows = [("a", '"Hi" she said'), ("b", '"""doc"""'), ("c", '"No" he said')]
    assert read("query\tresponse\n" + "".join(f"{q}\t{r}\n" for q, r in rows)) == rows
    assert "though line 3 looks quoted" in capsys.readouterr().err
