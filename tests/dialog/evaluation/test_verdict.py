import numpy as np
import pytest
from pytest import approx

from mlcl_plugins.dialog.evaluation.intervals import relative_changes
from mlcl_plugins.dialog.evaluation.metrics import Evaluator
from mlcl_plugins.dialog.evaluation.relevance import add_relevance
from mlcl_plugins.dialog.evaluation.verdict import cautions, verdict

QUERIES = [f"what of topic {number}" for number in range(100)]
BLAND = ["i do not know"] * 100
FITTING = [f"i do not {number}" for number in range(100)]
VARIED = [f"i do not {number}x" for number in range(100)]


def judge(texts):
    """It knows a text's topic by the number at its end."""
    topics = [int(text.split()[-1]) if text[-1].isdigit() else 100 for text in texts]
    return np.eye(101)[topics]


def judged(ours, plain, judge=judge, count=100):
    queries, systems = QUERIES[:count], [ours[:count], plain[:count]]
    found = Evaluator([["i do not"] * count]).statistics(systems, queries=queries)
    if judge:
        add_relevance(found, systems, queries, judge)
    changes = relative_changes(found[:1], found[1:], queries)
    return verdict(changes, queries), changes


def test_a_parrot_is_called_one_and_its_relevance_does_not_count():
    found, changes = judged(QUERIES[:40] + FITTING[40:], VARIED[:40] + FITTING[40:])
    # The normal interval of a share is 1.96 * sqrt(0.4 * 0.6 / 100) on each side.
    assert changes["echo"] == approx({"change": 0.4, "low": 0.304, "high": 0.496}, abs=0.02)
    assert changes["relevance"]["change"] == approx(2 / 3)
    assert changes["relevance_no_echo"]["change"] == approx(0)
    assert found.outcome != "helped"
    assert found.reasons.startswith("Its responses are further from the references")
    assert "echo the query more (Echo +40.0 points)" in found.reasons


@pytest.mark.parametrize(
    ("ours", "plain", "outcome"),
    [
        (FITTING, FITTING[:50] + BLAND[50:], "helped"),
        (FITTING[:50] + BLAND[50:], FITTING, "harmed"),
        (FITTING[:50] + VARIED[50:], FITTING[:50] + BLAND[50:], "unproven"),
        (FITTING[:30] + VARIED[30:], FITTING[:70] + BLAND[70:], "mixed"),
        (FITTING, FITTING, "undecided"),
    ],
)
def test_the_outcome_follows_the_intervals(ours, plain, outcome):
    assert judged(ours, plain)[0].outcome == outcome


def test_nothing_helped_without_a_judge_or_on_few_queries():
    plain = [fitting if n % 2 else BLAND[n] for n, fitting in enumerate(FITTING)]
    unjudged, _ = judged(FITTING, plain, judge=None)
    assert unjudged.outcome == "unproven" and "--judge" in unjudged.reasons
    assert "there are 29" in judged(FITTING, plain, count=29)[0].reasons


def test_habits_are_counted_and_named():
    queries = ["Do you like tea?", "Hi", "Why?", "Tea?", "And you?"]
    responses = ["I like tea.", "No way!", "no way", "No way.", "so so so so so so"]
    (found,) = Evaluator([queries]).statistics([responses], queries=queries)
    metrics = found.metrics()
    assert [metrics[key] for key in ("commonest", "loop", "echo")] == approx([0.6, 0.2, 0.2])
    assert (metrics["borrowed"], metrics["words"]) == approx((2 / 3 / 5, 8))
    assert found.metrics(np.array([1, 1, 0, 0, 1]))["commonest"] == approx(1 / 3)
    assert list(cautions("Plain", responses, found)) == [
        "Plain gave one response, 'No way!', to 3 of 5 queries.",
        "Plain echoed the query in 1 of 5 responses.",
        "Plain looped in 1 of 5 responses.",
    ]
    (sound,) = Evaluator([QUERIES]).statistics([FITTING], queries=QUERIES)
    assert not list(cautions("Plain", FITTING, sound))


def test_an_echo_is_no_fault_where_the_log_copies():
    (found,) = Evaluator([QUERIES]).statistics([QUERIES], queries=QUERIES)
    assert any("echoed" in warning for warning in cautions("It", QUERIES, found))
    assert not list(cautions("It", QUERIES, found, may_copy=True))
    changes = {"echo": {"change": 0.4, "low": 0.3, "high": 0.5}}
    assert verdict(changes, QUERIES).outcome == "harmed"
    assert verdict(changes, QUERIES, may_copy=True).outcome == "undecided"
