import pytest
from commands import mlcl
from toy_dialog import CALIBRATOR, binarize, toy_pairs, train, write_table

from mlcl_plugins.dialog.data.trainable import why_untrainable
from mlcl_plugins.files.errors import InputError

QUERIES = [query for query, _ in toy_pairs()[:40]]


def prepare(tmp_path, rows):
    table = write_table(tmp_path / "t", rows, ("query", "response", "quality")[: len(rows[0])])
    return mlcl("dialog", "prepare", table, "--out", tmp_path / "data").stderr


@pytest.mark.parametrize(
    ("responses", "cause"),
    [(["Okay.", "okay ."] * 20, "response is the same"), (QUERIES, "a copy of its query")],
)
def test_pairs_that_cannot_train_are_told_before_training(tmp_path, responses, cause):
    assert cause in prepare(tmp_path, list(zip(QUERIES, responses, strict=True)))
    data = binarize(tmp_path / "data")  # two dictionaries, whose ids differ
    with pytest.raises(InputError, match=cause):
        train(data, tmp_path / "calibrator", *CALIBRATOR)
    assert not list(tmp_path.rglob("*.pt"))


def test_one_pair_that_differs_is_enough():
    assert "query is the same" in why_untrainable([("a", "x"), ("a", "y")])
    assert why_untrainable([("a", "x"), ("a", "y"), ("b", "y")]) is None
    assert why_untrainable([("a", "a"), ("b", "b"), ("b", "a")]) is None


def test_ratings_that_rank_nothing_are_told(tmp_path):
    def rated(*labels):
        return [(*pair, labels[n % 2]) for n, pair in enumerate(toy_pairs()[:40])]

    assert "the same quality" in prepare(tmp_path, rated("5", "L5"))
    assert "warning" not in prepare(tmp_path, rated("5", "4"))
    assert "warning" not in prepare(tmp_path, rated("", ""))
