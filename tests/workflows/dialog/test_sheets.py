import csv
import json
import shutil
from pathlib import Path

import openpyxl
import pytest
from commands import mlcl, mlcl_error
from pytest import approx

SYSTEMS = {"first": ["good", "=1+1", "same"], "second": ["poor", "poor", "same"]}


@pytest.fixture
def sheets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in {"queries": ["q1", "q2", "q3"], **SYSTEMS}.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    mlcl("dialog", "sheets", "queries", *SYSTEMS, "--out", "sheets", "--raters", 2)
    return sorted((tmp_path / "sheets").glob("*.csv"))


def rows_of(sheet):
    return list(csv.reader(sheet.read_text(encoding="utf-8-sig").splitlines()))


def fill(sheet, rate):
    header, *rows = rows_of(sheet)
    with open(sheet, "w", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows([header, *([*r[:3], rate(r[2])] for r in rows)])


def test_sheets_are_blind_shuffled_and_hold_no_formula(sheets):
    first, second = map(rows_of, sheets)
    assert first != second and sorted(first) == sorted(second)
    assert sorted(row[2] for row in first[1:]) == ["'=1+1", "good", "poor", "poor", "same"]
    assert not any("first" in path.read_text() for path in sheets[0].parent.iterdir())
    assert "may be filled in" in mlcl_error(
        "dialog", "sheets", "queries", "first", "--out", "sheets"
    )


def test_filled_sheets_give_table_3(sheets):
    fill(sheets[0], lambda response: {"good": 2, "poor": 0}.get(response, 1))
    fill(sheets[1], lambda response: {"poor": 0}.get(response, 1))
    found = json.loads(mlcl("dialog", "ratings", "sheets", "--json").stdout)
    assert found["systems"]["first"] == approx(
        {"+2": 100 / 6, "+1": 500 / 6, "0": 0, "average": 700 / 6}
    )
    assert found["systems"]["second"]["average"] == approx(100 / 3)
    assert found["kappa"] == approx((0.8 - 0.42) / (1 - 0.42))


def test_a_sheet_that_was_saved_as_a_workbook_stands_for_its_csv_file(sheets):
    for sheet in sheets:
        book = openpyxl.Workbook()
        book.active.append(["item", "rating"])
        for row in rows_of(sheet)[1:]:
            book.active.append([row[0], 2])
        book.save(sheet.with_suffix(".xlsx"))
    found = json.loads(mlcl("dialog", "ratings", "sheets", "--json").stdout)
    assert found["systems"]["first"]["+2"] == 100


@pytest.mark.parametrize("rating", ["", "3", "good"])
def test_a_bad_rating_is_located(sheets, rating):
    fill(sheets[0], lambda response: rating)
    assert "rater1.csv:2: the rating" in mlcl_error("dialog", "ratings", "sheets")


def test_sheets_are_counted_with_their_own_key_only(sheets):
    shutil.move("sheets", "sent")
    again = ["dialog", "sheets", "queries", "first", "--out"]
    assert "may be filled in" in mlcl_error(*again, "sheets")
    assert "sent.key.json is missing" in mlcl_error("dialog", "ratings", "sent")
    mlcl(*again, "other")
    shutil.move("other.key.json", "sent.key.json")
    assert "the key of other sheets" in mlcl_error("dialog", "ratings", "sent")


def test_stored_sheets_of_version_2_are_counted(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("sheets-2.zip"), tmp_path)
    found = json.loads(mlcl("dialog", "ratings", tmp_path / "sheets", "--json").stdout)
    assert (found["systems"]["a"]["+2"], found["systems"]["b"]["0"]) == (100, 100)
