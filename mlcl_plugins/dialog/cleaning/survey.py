"""One pass over a log without a model, which leaves a few numbers for each answer."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.duplicates import Duplicates
from mlcl_plugins.dialog.cleaning.rules import faults, words_of
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.dialog.data.turns import ChatPair

_COMMON_SHARE, _COMMON_QUERIES = 0.005, 4


@dataclass(frozen=True)
class Survey:
    faults: Ragged  # a row for each record, a `Reason` for each answer; at least one
    is_common: np.ndarray  # (answers,) given to many different queries

    def to_score(self, *, trim: bool) -> np.ndarray:
        """(answers,) those whose score can change what is kept."""
        is_faulty, sizes = self.faults.flat > 0, self.faults.sizes
        if not trim:
            return np.repeat(~np.logical_or.reduceat(is_faulty, self.faults.starts), sizes)
        so_far = np.cumsum(is_faulty)
        return so_far == np.repeat((so_far - is_faulty)[self.faults.starts], sizes)


def survey(records: Iterable[Sequence[ChatPair]], duplicates: Duplicates) -> Survey:
    reasons, sizes, keys = array("B"), array("q"), array("q")
    for pairs in records:
        found = list(faults(pairs)) or [Reason.EMPTY]
        if not found[0] and duplicates.is_known(pairs):
            found[0] = Reason.DUPLICATE
        reasons.extend(found)
        sizes.append(len(found))
        for pair in pairs:
            keys.extend((hash(words_of(pair.response)), hash(words_of(pair.query))))
        keys.extend(() if pairs else (0, 0))
    is_common = _are_common(*np.asarray(keys).reshape(-1, 2).T)
    return Survey(Ragged(np.asarray(reasons), np.asarray(sizes)), is_common)


def _are_common(responses: np.ndarray, queries: np.ndarray) -> np.ndarray:
    _, distinct = np.unique(responses * 31 + queries, return_index=True)
    keys, counts = np.unique(responses[distinct], return_counts=True)
    return np.isin(responses, keys[counts >= max(_COMMON_QUERIES, _COMMON_SHARE * len(responses))])
