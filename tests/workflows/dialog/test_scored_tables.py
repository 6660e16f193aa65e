import csv

from commands import mlcl, mlcl_error


def test_a_formula_is_text_in_the_csv_and_unchanged_in_the_tsv(toy, tmp_path):
    (pairs := tmp_path / "pairs.tsv").write_text("sum it\t=1+1\n")
    printed = mlcl("dialog", "score", toy.calibrator, pairs)
    assert printed.stderr.count("there is no header") == 1
    header, row = (line.split("\t") for line in printed.stdout.splitlines())
    assert row[:2] == ["sum it", "=1+1"]

    mlcl("dialog", "score", toy.calibrator, pairs, "--out", tmp_path / "s.csv")
    with open(tmp_path / "s.csv", encoding="utf-8-sig", newline="") as stream:
        assert list(csv.reader(stream)) == [header, ["sum it", "'=1+1", *row[2:]]]
    assert "overwrite" in mlcl_error("dialog", "score", toy.calibrator, pairs, "--out", pairs)
