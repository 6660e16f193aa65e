"""A decomposable proxy for retrieval quality, and hope, fear and oracle.

After Sokolov, Hieber and Riezler, "Learning to Translate Queries for CLIR":
S(q) = Σ_{t ∈ q} Σ_k ω_k · mean over the documents d of level k of bm25(t, d), and
Δ(q) = max over q' of S(q') − S(q). S sums over terms, so each edge carries its share.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.search.index import ABSENT, Query
from mlcl_plugins.clir.search.runs import DEPTH, simplex
from mlcl_plugins.clir.tuning.queries import Batch, Judgements
from mlcl_plugins.files.errors import note

_MAX_LEVELS = 3
_MAX_RIVALS, _RUNNERS_UP = 20, 5
_TIE_BREAK = 1e-7


@dataclass(frozen=True)
class Proxy:
    lowest_grades: Sequence[int]  # of each relevance level, rising
    omega: Sequence[float]

    def gains(
        self, batch: Batch, judged: Sequence[Judgements], word_penalty: float = 0
    ) -> np.ndarray:
        """Each edge's share of S, less a penalty for each index term that it emits."""
        weights = np.concatenate([self._document_weights(each.grades) for each in judged])
        listed, slots, postings = batch.matches([each.relevant for each in judged])
        values = batch.index.by_document.values[postings]
        by_slot = np.bincount(slots, weights[listed] * values, len(batch.terms))
        return batch.edge_shares(by_slot - word_penalty)

    def _document_weights(self, grades: np.ndarray) -> np.ndarray:
        levels = (np.searchsorted(self.lowest_grades, grades, side="right") - 1).clip(0)
        return np.array(self.omega)[levels] / np.bincount(levels)[levels]


class Rivals(NamedTuple):
    gains: np.ndarray  # (edges,) each edge's share of the mean bm25 in its query's rivals
    ranks: np.ndarray  # (queries,) of the relevant document among the irrelevant ones, from 1


def find_rivals(batch: Batch, scores: np.ndarray, judged: Sequence[Judgements]) -> Rivals:
    """The irrelevant documents that now outrank the relevant one, and the next few.

    Long relevant documents hold most common words, and S rewards each. But a word ranks them
    higher only by what it scores there beyond these rivals.
    """
    index, factors = batch.index, np.ones(len(batch.terms))
    queries = batch.weighted_queries(scores, factors, index.scoring, posterior=False)
    rivals, ranks = [], []
    for query, each in zip(queries, judged, strict=True):
        others = index.scores(query)
        bar = others[each.relevant[each.grades == each.grades.max(initial=0)]].max(initial=0)
        others[each.relevant] = 0
        if each.itself != ABSENT:
            others[each.itself] = 0
        ahead = int(np.count_nonzero(others > bar))
        rivals.append(index.best(others, min(ahead + _RUNNERS_UP, _MAX_RIVALS)).documents)
        ranks.append(ahead + 1)
    shares = np.concatenate([np.ones(len(own)) / max(len(own), 1) for own in rivals])
    listed, slots, postings = batch.matches(rivals)
    values = shares[listed] * index.by_document.values[postings]
    return Rivals(batch.edge_shares(np.bincount(slots, values, len(batch.terms))), np.array(ranks))


def hope(batch: Batch, scores: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Edge counts of argmax w · h − Δ."""
    return batch.infer(scores + gains, viterbi=True).counts


def fear(batch: Batch, scores: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Edge counts of argmax w · h + Δ."""
    return batch.infer(scores - gains, viterbi=True).counts


def oracle(batch: Batch, scores: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Edge counts of argmax −Δ. Most words gain nothing, so the model breaks the many ties."""
    return batch.infer(_TIE_BREAK * scores + gains, viterbi=True).counts


def oracle_queries(
    batch: Batch, scores: np.ndarray, proxy: Proxy, judged: Sequence[Judgements]
) -> list[Query]:
    gains = proxy.gains(batch, judged)
    return batch.queries(batch.term_counts(oracle(batch, scores, gains)))


def relevance_levels(judged: Iterable[Judgements]) -> list[int]:
    """The lowest grade of each level. Many grades, such as click counts, are binned into three."""
    grades = np.sort(np.concatenate([each.grades for each in judged]))
    distinct = np.unique(grades).tolist()
    if len(distinct) <= _MAX_LEVELS:
        return distinct
    lowest = [distinct[0]]
    for levels_left in range(_MAX_LEVELS, 1, -1):
        grades = grades[grades >= lowest[-1]]
        cut = max(int(grades[len(grades) // levels_left]), distinct[distinct.index(lowest[-1]) + 1])
        lowest.append(min(cut, distinct[1 - levels_left]))
    note(f"Binned {len(distinct)} grades into levels that start at {lowest}, for the proxy.")
    return lowest


def choose_omega(
    lowest_grades: list[int], dev: Iterable[tuple[Batch, np.ndarray, Sequence[Judgements]]]
) -> Proxy:
    """The ω whose oracle translations have the best nDCG. `dev` yields edge scores too."""
    grid = [Proxy(lowest_grades, point[::-1]) for point in simplex(len(lowest_grades))]
    totals = np.zeros(len(grid))
    for batch, scores, judged in dev if len(grid) > 1 else ():
        for point, proxy in enumerate(grid):
            queries = oracle_queries(batch, scores, proxy, judged)
            for query, each in zip(queries, judged, strict=True):
                ranking = batch.index.search(query, DEPTH, without=each.itself)
                totals[point] += each.measure(ranking)["ndcg"]
    return grid[totals.argmax()]
