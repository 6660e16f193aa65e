import json

import pytest
from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import toy_pairs, write_table

from mlcl_plugins.files.reading import read_lines

RATED = ("query", "response", "quality")


def column(data, suffix):
    return [line for s in ("train", "valid", "test") for line in read_lines(data / f"{s}.{suffix}")]


def rated_table(path, labels):
    return write_table(path, [(f"q {n}", f"r {n}", x) for n, x in enumerate(labels)], RATED)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["L1", "l3", "L5", ""], [], ["0", "0.5", "1", "-"]),
        (["1", "2,5", "5", "L2"], [], ["0", "0.375", "1", "0.25"]),
        (["0", "0.3", "1", ""], [], ["0", "0.3", "1", "-"]),
        (["-2", "0", "8", "3"], ["--quality-range", -2, 8], ["0", "0.2", "1", "0.5"]),
    ],
)
def test_labels_are_scaled_and_stay_with_their_pairs(tmp_path, labels, options, expected):
    data = tmp_path / "data"
    mlcl("dialog", "prepare", rated_table(tmp_path / "t", labels), "--out", data, *options)
    found = dict(zip(column(data, "response"), column(data, "quality"), strict=True))
    assert found == {f"r {n}": label for n, label in enumerate(expected)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "pairs.tsv is empty"),
        ("query\tresponse\n", "no usable pair"),
        ("query\tanswer\na\tb\n", "pairs.tsv:1: the header has no column 'response'"),
        ("answer\tquestion\na\tb\n", "pairs.tsv:1: the header has no column 'query'"),
        ("a\tb\nc\n", "pairs.tsv:2: 1 field(s)"),
        ("a\tb\t3\nc\td\t7\n", "pairs.tsv:2: the quality 7 is outside"),
        ("a\tb\tnan\n", "pairs.tsv:1: the quality 'nan'"),
        ("a\tb\tL6\n", "pairs.tsv:1: the quality 'L6'"),
        ("a\tb\t0\nc\td\t4\n", "fits neither"),
        ("a\tb\t1\nc\td\t1\n", "every quality is 1"),
        ("a\tb\na\tc\n", "no pair is left for the valid split"),
    ],
)
def test_bad_input_is_explained_and_overwrites_nothing(tmp_path, content, message):
    data, table = tmp_path / "data", rated_table(tmp_path / "pairs.tsv", "2345")
    mlcl("dialog", "prepare", table, "--out", data)
    before = {path: path.read_bytes() for path in data.iterdir()}
    table.write_text(content)
    assert message in mlcl_error("dialog", "prepare", table, "--out", data)
    assert {path: path.read_bytes() for path in data.iterdir()} == before
    assert {path.name for path in tmp_path.iterdir()} == {"data", "pairs.tsv"}


def test_a_foreign_folder_and_the_input_are_safe(tmp_path):
    table = write_table(tmp_path / "pairs.tsv", toy_pairs())
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").write_text("keep")
    assert "mlcl made" in mlcl_error("dialog", "prepare", table, "--out", tmp_path / "mine")
    assert "overwrite the input" in mlcl_error("dialog", "prepare", table, "--out", tmp_path)


def test_the_summary_counts_every_row_and_a_lone_cr_shifts_nothing(tmp_path):
    rows = [*toy_pairs()[:20], ("one\rtwo", "a\u2028b"), ("", "x"), ("long " * 9, "x")]
    table, data = write_table(tmp_path / "t", rows), tmp_path / "data"
    printed = mlcl("dialog", "prepare", table, "--out", data, "--max-length", 8).stdout
    assert "read 23 pairs (language en), kept 21" in printed
    assert "dropped 1: an empty" in printed
    assert "dropped 1: longer than 8" in printed
    assert ("one two", "a b") in zip(column(data, "query"), column(data, "response"), strict=True)


def test_given_test_pairs_leave_the_training_set(tmp_path):
    table, test = (
        write_table(tmp_path / n, toy_pairs()[:size]) for n, size in (("a", 50), ("b", 5))
    )
    printed = mlcl("dialog", "prepare", table, "--test", test, "--out", tmp_path / "data").stdout
    assert "dropped 5: a query or dialogue" in printed
    assert read_lines(tmp_path / "data" / "test.raw.query") == [q for q, _ in toy_pairs()[:5]]


def test_bpe_on_five_lines_reports_its_real_size_and_keeps_keywords_whole(tmp_path):
    words = ["lower", "lowest", "slower", "slowest", "blower"]
    table, data = write_table(tmp_path / "t", list(enumerate(words))), tmp_path / "data"
    printed = mlcl("dialog", "prepare", table, "--out", data, "--bpe", 32000).stdout
    codes = json.loads((data / "mlcl.json").read_text())["tokenizer"]["bpe_codes"]
    assert f"learned {len(codes.splitlines()) - 1} of the 32,000" in printed
    assert any("@@" in line for line in column(data, "response"))
    assert set(read_lines(data / "train.keywords")) <= set(words)


def test_labels_stay_with_their_pairs_when_rows_are_dropped(tmp_path):
    rows = [(f"q {n}", f"r {n}", n / 20) for n in range(20)]
    rows[3], rows[8] = ("q 3", "", 1), ("q 8", "long " * 30, 1)
    table = write_table(tmp_path / "pairs.tsv", rows, RATED)
    mlcl("dialog", "prepare", table, "--out", tmp_path / "d", "--max-length", 10)
    found = zip(column(tmp_path / "d", "response"), column(tmp_path / "d", "quality"), strict=True)
    expected = {f"r {n}": n / 20 for n in range(20) if n not in (3, 8)}
    assert {response: float(label) for response, label in found} == approx(expected)
