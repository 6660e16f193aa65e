import math

import numpy as np

from mlcl_plugins.dialog.calibrator.levels import LevelSampler
from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged


def sampler(rows):
    """Rows are (query word, response words, quality)."""
    pairs = Pairs(
        Ragged.of([row[0], EOS] for row in rows), Ragged.of([*row[1], EOS] for row in rows)
    )
    quality = np.array([row[2] for row in rows])
    return LevelSampler(pairs, quality, pairs.responses.counts(99), name="rows")


def ranked(batch):
    return {tuple(int(batch.responses[index][0]) for index in pair) for pair in batch.ranked}


def test_weak_levels_follow_table_1():
    rows = [(10, [20, 21, 22], math.nan), (11, [30], math.nan), (12, [30], math.nan)]
    batch = sampler(rows).contrasts([0], seed=(1,))
    levels = sorted(zip(batch.levels, (r[:-1].tolist() for r in batch.responses), strict=True))
    assert levels == [(0, [30]), (0.25, [10]), (0.5, [30]), (1, [20, 21, 22])]
    gaps = [batch.levels[better] - batch.levels[worse] for better, worse in batch.ranked]
    assert sorted(gaps) == [0.25, 0.25, 0.5]


def test_rated_responses_to_one_query_are_paired_by_adjacent_level():
    rows = [(10, [20], 1.0), (10, [21], 0.75), (10, [22], 0.75), (10, [23], 0.25), (11, [24], 0.0)]
    batch = sampler(rows).contrasts([0, 1, 2], seed=(1,))
    assert ranked(batch) == {(20, 21), (20, 22), (21, 23), (22, 23)}
    assert [level for level in batch.levels if not math.isnan(level)] == [1, 0.75, 0.75]


def test_negatives_come_from_other_queries_and_change_by_epoch():
    levels = sampler([(10 + n // 3, [40 + n], math.nan) for n in range(12)])
    epochs = [levels.contrasts(list(range(12)), seed=(1, epoch)).rows for epoch in (1, 2)]
    assert epochs[0] != epochs[1]
    assert all(row // 3 != other // 3 for rows in epochs for row, other in rows)
