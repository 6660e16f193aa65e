"""Runs and their measures."""

import random

import ir_measures
import numpy as np
import pytest
from scipy.stats import permutation_test

from mlcl_plugins.clir.search.measures import per_query, randomisation_test
from mlcl_plugins.clir.search.runs import read_run, run_lines


@pytest.mark.parametrize("seed", range(5))
def test_measures_agree_with_pytrec_eval(seed):
    rng = random.Random(seed)
    documents = [f"d{n}" for n in range(30)] + ["é", "Z"]
    qrels = {f"q{q}": {d: rng.randint(-1, 3) for d in rng.sample(documents, 4)} for q in range(20)}
    run = {q: {d: float(rng.randint(0, 5)) for d in rng.sample(documents, 20)} for q in qrels}
    ours = per_query(qrels, run)
    for name, measure in (("map", ir_measures.AP), ("ndcg", ir_measures.nDCG)):
        theirs = {m.query_id: m.value for m in ir_measures.iter_calc([measure], qrels, run)}
        assert ours[name] == pytest.approx([theirs[query] for query in qrels])


@pytest.mark.parametrize("size", [9, 16])
def test_randomisation_agrees_with_scipy(size):
    first, second = np.random.default_rng(size).random((2, size))
    exact = permutation_test(
        (second - first,), np.mean, permutation_type="samples", n_resamples=np.inf, vectorized=True
    )
    assert randomisation_test(first, second) == pytest.approx(exact.pvalue, abs=0.015)
    assert randomisation_test(first, first) == 1


def test_close_scores_survive_a_run_file(write):
    scores = {"a": 1.000000002, "b": 1.000000001}
    run = read_run(write("run", *run_lines([("q", scores.items())])))
    assert run == {"q": scores}
    assert per_query({"q": {"a": 1}}, run)["map"] == [1]


@pytest.mark.parametrize(
    "lines",
    [
        ["# a comment", "007 Q0 NA 1 2.5 score", ""],
        ['"007"\t"Q0"\t"NA"\t"1"\t"2,5"\t"tag"'],
        ["qid,Q0,docno,rank,score,tag", "007,Q0,NA,1,2.5,tag"],
        ["Score;Doc ID;Query ID", "2,5;NA;007"],
    ],
)
def test_runs_however_saved(write, lines):
    assert read_run(write("run", *lines)) == {"007": {"NA": 2.5}}
