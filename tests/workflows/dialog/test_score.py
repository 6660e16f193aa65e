from commands import mlcl
from pytest import approx
from toy_dialog import write_table


def test_score_keeps_the_table_and_prefers_the_fitting_response(toy, tmp_path):
    rows = [("what of tea?", "tea is great", "x"), ("what of tea?", "jazz is great", "y")]
    table = write_table(tmp_path / "t", rows, ("Query", "response", "note"))
    header, *lines = mlcl("dialog", "score", toy.calibrator, table).stdout.splitlines()
    assert header.split("\t") == ["Query", "response", "note", "ns", "pt", "pair", "predicted"]
    assert [tuple(line.split("\t")[:3]) for line in lines] == rows
    good, bad = ([float(value) for value in line.split("\t")[3:]] for line in lines)
    assert good[3] == approx(sum(good[:3]) / 3, abs=1e-5)
    assert good[3] > bad[3]
