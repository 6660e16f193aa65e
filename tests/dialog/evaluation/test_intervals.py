import numpy as np
import pytest
from pytest import approx

from mlcl_plugins.dialog.evaluation.intervals import relative_changes
from mlcl_plugins.dialog.evaluation.metrics import Evaluator


@pytest.mark.parametrize("rows_per_query", [1, 4])
def test_the_interval_of_a_mean_matches_the_normal_one(rows_per_query):
    lengths = np.random.default_rng(0).integers(1, 20, 400).repeat(rows_per_query)
    queries = [f"query {row // rows_per_query}" for row in range(len(lengths))]
    system, baseline = Evaluator([queries]).statistics(
        [["a " * n for n in lengths], ["a"] * len(lengths)]
    )
    found = relative_changes([system], [baseline], queries)["length"]
    assert found["change"] == approx(lengths.mean() - 1)
    assert found["high"] - found["low"] == approx(2 * 1.96 * lengths.std() / 20, rel=0.15)
