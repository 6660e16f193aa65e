import gzip

import pytest
from commands import mlcl

from mlcl_plugins.files.reading import read_lines


def test_filter_leaves_rows_unchanged(toy, tmp_path):
    good, bad = '"so,\ntea?",Tea is great\n', 'what of tea?,"jazz is great"\n'
    (tmp_path / "t.csv").write_text("query,response\n" + bad + good)
    outputs = ["--out", tmp_path / "kept.csv.gz", "--rejected", tmp_path / "dropped.csv"]
    mlcl("dialog", "filter", toy.calibrator, tmp_path / "t.csv", "--keep", 0.5, *outputs)
    assert (
        gzip.decompress((tmp_path / "kept.csv.gz").read_bytes()).decode()
        == "query,response\n" + good
    )
    assert (tmp_path / "dropped.csv").read_text() == "query,response\n" + bad


@pytest.mark.parametrize("column", ["ns", "pt"])
def test_filter_ranks_by_the_chosen_score(toy, tmp_path, column):
    header, *lines = mlcl("dialog", "score", toy.calibrator, toy.table).stdout.splitlines()
    place = header.split("\t").index(column)
    scores = {"\t".join(row[:2]): float(row[place]) for row in (x.split("\t") for x in lines)}
    mlcl("dialog", "filter", toy.calibrator, toy.table, "--by", column, "--out", tmp_path / "k")
    kept = [scores.pop(row) for row in read_lines(tmp_path / "k")[1:]]
    assert len(kept) == 240 and min(kept) >= max(scores.values())
