"""Evaluating and fusing runs."""

import json
import shutil

import pytest
from commands import mlcl

from mlcl_plugins.api import InputError, evaluate_runs
from mlcl_plugins.clir.search.runs import read_run


def test_an_absent_query_scores_zero(write):
    run = write("run", "1 Q0 a 1 2.0 x", "3 Q0 a 1 2.0 x")
    result = mlcl("clir", "evaluate", write("qrels", "1 0 a 1", "2 0 b 1"), run, run, "--json")
    assert json.loads(result.stdout) == {str(run): {"map": 0.5, "ndcg": 0.5, "queries": 2}}
    assert "1 of 2 judged queries have no result" in result.stderr
    assert "1 queries have no judgement" in result.stderr


def test_fusion_weights_are_chosen_on_dev(tmp_path, write):
    """Each system puts its own wrong document first and `good` second."""

    def run(name, query, wrong, other):
        scores = {wrong: 10, "good": 8.5, other: 0}
        scale = 100 if wrong == "x" else 1
        return write(name, *(f"{query} Q0 {d} 0 {s * scale} t" for d, s in scores.items()))

    first = ["--run", run("1d", "dev", "x", "y"), run("1t", "test", "x", "y")]
    second = ["--run", run("2d", "dev", "y", "x"), run("2t", "test", "y", "x")]
    qrels = write("qrels", "dev 0 good 1")
    mlcl("clir", "fuse", *first, *second, "--qrels", qrels, "--out", tmp_path / "fused")
    expected = {"good": 0.85, "x": 0.8, "y": 0.2}
    assert read_run(tmp_path / "fused") == {"test": pytest.approx(expected)}


@pytest.mark.skipif(not shutil.which("perl"), reason="gdeval is a Perl script")
def test_a_measure_that_needs_numeric_ids():
    found = evaluate_runs({"q": {"a": 4}}, {"r": {"q": {"b": 2, "a": 1}}}, measures=["ERR@10"])
    assert found["r"]["ERR@10"] == pytest.approx(15 / 16 / 2, abs=1e-4)


def test_paths_work_wherever_runs_do(write):
    qrels, run = write("qrels", "1 0 a 1"), write("run", "1 Q0 b 1 2 x", "1 Q0 a 2 1 x")
    runs = {"path": run, "text": str(run), "scores": {"1": {"b": 2, "a": 1}}}
    assert [row["map"] for row in evaluate_runs(qrels, runs).values()] == [0.5] * 3
    for given in (run, str(run), [run], iter([run])):
        assert evaluate_runs(qrels, given)[str(run)]["map"] == 0.5
    with pytest.raises(InputError, match="nothing to evaluate"):
        evaluate_runs(qrels, iter([]))
