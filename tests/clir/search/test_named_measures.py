"""--measure gives trec_eval's values."""

import math

import pytest

from mlcl_plugins.api import InputError, evaluate_runs

QRELS = {"1": {"a": 1, "b": 1}, "2": {"c": 1}, "3": {"d": 1, "e": 0}}
RUN = {"1": {"a": 3, "x": 2, "b": 1}, "2": {"x": 2, "c": 1}}


def measure(*names, run=RUN):
    return evaluate_runs(QRELS, {"run": run}, measures=names)["run"]


def test_every_measure_of_trec_evals_own_test(shared):
    trec = shared / "formats" / "trec"
    rows = map(str.split, (trec / "out.test.aq").read_text().splitlines())
    theirs = {name: value for name, query, value in rows if query == "all" and name != "runid"}
    # The file is trec_eval 10's, which has more measures than 9 and rounds recall levels otherwise.
    newer = ("rbp", "unj_", "iprec_at_recall_0.60", "11pt_avg")
    theirs = {name: value for name, value in theirs.items() if not name.startswith(newer)}
    paths = trec / "qrels.test", trec / "results.test"
    (ours,) = evaluate_runs(*paths, measures=["all_trec"]).values()
    assert {"gm_map", "Rndcg", "num_ret"} < theirs.keys()
    assert {name: ours[name] for name in theirs} == pytest.approx(
        {name: float(value) for name, value in theirs.items()}, abs=5.1e-5
    )


def test_counts_are_summed_and_a_query_without_results_counts():
    found = measure("num_ret", "NumRet", "num_rel", "num_rel_ret", "num_q", "gm_map")
    counts = [found[name] for name in ("num_ret", "NumRet", "num_rel", "num_rel_ret", "num_q")]
    assert counts == [5, 5, 4, 3, 3]
    assert found["gm_map"] == pytest.approx(math.prod([5 / 6, 1 / 2, 1e-5]) ** (1 / 3))
    assert measure("11pt_avg", "P.1,2", run={})["P_2"] == 0


def test_the_eleven_point_average():
    first = (6 * 1 + 5 * 2 / 3) / 11  # the precision is 1 up to a recall of 0.5
    assert measure("11pt_avg")["11pt_avg"] == pytest.approx((first + 1 / 2 + 0) / 3)


def test_one_name_may_stand_for_several_measures():
    found = measure("P.1,2", "recall.2", "success")
    assert (found["P_1"], found["P_2"]) == pytest.approx((1 / 3, 1 / 3))
    assert (found["recall.2"], found["success_5"]) == pytest.approx((1 / 2, 2 / 3))


def test_a_parameter_may_be_repeated():
    assert measure("Rprec_mult.1,1.0")["Rprec_mult.1,1.0"] == pytest.approx(1 / 2 / 3)


@pytest.mark.parametrize("name", ["P_0", "P@0", "ndcg_5", "runid", "prefs", "map_cut_1.5"])
def test_names_that_give_no_number(name):
    with pytest.raises(InputError, match="is unknown"):
        measure(name)
