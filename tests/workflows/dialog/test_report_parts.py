from pytest import approx

from mlcl_plugins.dialog.evaluation.intervals import relative_changes
from mlcl_plugins.dialog.evaluation.metrics import Evaluator
from mlcl_plugins.workflows.dialog.report_parts import verdict


def test_the_verdict_names_a_rise_in_echoes_from_none():
    queries = [f"what of topic {number}" for number in range(100)]
    plain = ["i do not know"] * 100
    parrot, baseline = Evaluator([plain]).statistics(
        [queries[:40] + plain[40:], plain], queries=queries
    )
    changes = relative_changes([parrot], [baseline], queries)
    # The normal interval of a share is 1.96 * sqrt(0.4 * 0.6 / 100) on each side.
    assert changes["echo"] == approx({"change": 0.4, "low": 0.304, "high": 0.496}, abs=0.02)
    assert "Echo by +40.0 points" in verdict(changes)
