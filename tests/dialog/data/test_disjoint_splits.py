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
