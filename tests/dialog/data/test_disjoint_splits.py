import numpy as np
import pytest

from mlcl_plugins.dialog.data.splits import DROPPED, TEST, VALID, assign_splits


@pytest.mark.parametrize("seed", range(20))
def test_splits_share_no_query_and_no_dialogue(seed):
    random = np.random.default_rng(seed)
    queries = np.where(random.random(300) < 0.2, 0, random.integers(1, 50 * (seed + 5), 300))
    dialogues = random.integers(0, 20 + 10 * seed, 300)
    splits = assign_splits(
        queries, dialogues, np.zeros(300, int), sizes={TEST: 9, VALID: 9}, seed=seed
    )
    for keys in (queries, dialogues):
        assert all(len(set(splits[keys == key]) - {DROPPED}) <= 1 for key in keys)
    assert (np.bincount(splits[splits >= 0]) >= [150, 9, 9]).all()


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("common", [8, 40])
@pytest.mark.parametrize("shared", ["query", "dialogue"])
def test_one_large_group_does_not_fill_a_held_out_split(seed, common, shared):
    groups = np.maximum(np.arange(100), common - 1)
    queries = groups if shared == "query" else np.arange(100)
    splits = assign_splits(
        queries, groups, np.zeros(100, int), sizes={TEST: 10, VALID: 10}, seed=seed
    )
    assert np.bincount(splits).tolist() == [80, 10, 10]
    assert not splits[:common].any()


def test_where_all_dialogues_are_long_the_shortest_are_held_out():
    dialogues = np.repeat(np.arange(5), [40, 12, 30, 9, 25])
    splits = assign_splits(
        np.arange(116), dialogues, np.zeros(116, int), sizes={TEST: 10, VALID: 10}, seed=0
    )
    assert np.bincount(splits).tolist() == [95, 12, 9]
