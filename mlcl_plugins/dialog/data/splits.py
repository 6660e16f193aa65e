"""Splits that share no query and no dialogue."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST = range(3)
DROPPED = -1

_OVERFILL = 1.2


def assign_splits(
    queries: np.ndarray,
    dialogues: np.ndarray,
    given: np.ndarray,
    *,
    sizes: dict[int, int],
    seed: int,
) -> np.ndarray:
    """Give each row a split, or DROPPED where it would tie two splits together.

    Args:
        queries, dialogues: (rows,) keys, equal for the same query or dialogue.
        given: (rows,) the split of the file that the row came from.
        sizes: the splits to take out of TRAIN, and about how many rows each should have.
    """
    splits = given.copy()
    for kept in (TEST, VALID):
        held = splits == kept
        overlaps = np.isin(queries, queries[held]) | np.isin(dialogues, dialogues[held])
        splits[overlaps & (splits < kept)] = DROPPED

    pool = np.flatnonzero(splits == TRAIN)
    if not sizes or not len(pool):
        return splits
    query_ids, dialogue_ids = _numbered(queries[pool]), _numbered(dialogues[pool])
    units = _units(query_ids, dialogue_ids, largest=max(min(sizes.values()), 2))
    # A query such as "hi" is in many dialogues. It stays in TRAIN and leaves the held-out ones.
    homes = np.bincount(np.unique(np.stack([query_ids, units]), axis=1)[0])
    confined = homes[query_ids] == 1
    worth = np.bincount(units, weights=confined)
    spare = (worth > 0) & (np.bincount(units) < len(pool) / 2)

    order = np.random.default_rng(seed).permutation(np.flatnonzero(spare))
    for split, size in sizes.items():
        taken = _fill(size, worth[order])
        chosen = np.isin(units, order[taken])
        splits[pool[chosen]] = np.where(confined[chosen], split, DROPPED)
        order = order[~taken]
    return splits


def _fill(size: int, worth: np.ndarray) -> np.ndarray:
    """Which of the shuffled units make a split of about `size` rows: (units,) bool.

    The first that fit are taken. One that would be most of the split, or overfill it, is a last
    resort, since a split of one query or one dialogue measures little.
    """
    taken = np.zeros(len(worth), bool)
    total = 0
    for unit in np.flatnonzero(worth <= max(size / 2, 1)):
        if total >= size:
            break
        if total + worth[unit] <= size * _OVERFILL:
            taken[unit] = True
            total += worth[unit]
    for unit in np.argsort(worth, kind="stable"):
        is_nearer = total + worth[unit] - size <= size - total
        if total >= size or (total and not is_nearer):
            break
        if not taken[unit]:
            taken[unit] = True
            total += worth[unit]
    return taken


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def _units(queries: np.ndarray, dialogues: np.ndarray, *, largest: int) -> np.ndarray:
    """What moves as one: dialogues linked by their queries, or each alone if that is too many."""
    first_dialogue = queries.max() + 1
    nodes = first_dialogue + dialogues.max() + 1
    links = coo_array(
        (np.ones(len(queries)), (queries, first_dialogue + dialogues)), (nodes, nodes)
    )
    groups = connected_components(links, directed=False)[1][queries]
    return _numbered(np.where(np.bincount(groups)[groups] <= largest, groups, nodes + dialogues))
