"""The structured SVM's two losses, and the listwise loss. Each sums over the batch's queries.

The first two are from Sokolov, Hieber and Riezler, "Learning to Translate Queries for CLIR".
The dynamic programme runs on the CPU in double precision, wherever the model is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.forest.programme import Inference, covariances, edge_scores, feature_totals
from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.clir.search.scoring import Scoring
from mlcl_plugins.clir.tuning.proxy import fear, hope, oracle
from mlcl_plugins.clir.tuning.queries import Batch, Judgements

_MAX_RELEVANT = 200  # of one query, in one softmax
_LEAST_COUNT = 1e-9  # a root has no gradient at 0


def structured_loss(
    weights: Tensor,
    batch: Batch,
    gains: np.ndarray,
    *,
    ramp: bool,
    query_weights: np.ndarray | None = None,
) -> Tensor:
    """L_svm = w · h(fear) + Δ(fear) − w · h(oracle), and
    L_ramp = w · h(fear) + Δ(fear) − (w · h(hope) − Δ(hope)).

    Args:
        weights: (features,) float64.
        gains: (edges,) each edge's share of the proxy S.
        query_weights: (queries,) how much each one's loss counts. In the paper, all count 1.
    """
    scores = edge_scores(batch.forest, weights.detach().numpy())
    worst, ideal = fear(batch, scores, gains), oracle(batch, scores, gains)
    good = hope(batch, scores, gains) if ramp else ideal
    shares = 1 if query_weights is None else np.repeat(query_weights, np.diff(batch.edge_start))
    penalties = float(gains @ (shares * (2 * ideal - worst - good)))
    difference = feature_totals(batch.forest, shares * (worst - good), len(weights))
    return weights @ torch.from_numpy(difference) + penalties


def expected_terms(weights: Tensor, batch: Batch) -> tuple[Tensor, np.ndarray]:
    """(slots,) each query term's expected count, differentiable in the weights, and its group."""
    inference = batch.infer(edge_scores(batch.forest, weights.detach().numpy()), viterbi=False)
    return _ExpectedTerms.apply(weights, batch, inference), batch.groups(inference.counts)


def term_weights(counts: Tensor, groups: np.ndarray, scoring: Scoring) -> Tensor:
    """(slots,) differentiable in the counts, and in those values of `scoring` that are tensors."""
    numbers = torch.from_numpy(groups)

    def group_total(values: Tensor) -> Tensor:
        return torch.zeros_like(values).index_add(0, numbers, values)[numbers]

    return scoring.term_weights(counts.clamp(min=_LEAST_COUNT), group_total)


def documents_to_rank(
    index: Index, queries: Sequence[Query], judged: Sequence[Judgements], negatives: int
) -> list[np.ndarray]:
    """For each query, its relevant documents and then the best of the others."""
    lists = []
    for query, each in zip(queries, judged, strict=True):
        others = each.rivals(index, query, negatives, each.wanted)
        lists.append(np.concatenate([each.wanted[:_MAX_RELEVANT], others]))
    return lists


def listwise_loss(
    slot_weights: Tensor,
    groups: np.ndarray,
    scoring: Scoring,
    batch: Batch,
    judged: Sequence[Judgements],
    documents: Sequence[np.ndarray],
) -> Tensor:
    """−Σ_d p(d) · ln softmax(s)_d, where s_d is the score that `search.scoring` defines.

    The target p is proportional to the gain 2^level − 1, where a level is the rank of a grade
    among the query's own. Clicks and a teacher give p themselves, and with it a query's weight.

    Args:
        scoring: its values may be tensors.
        documents: for each query, as `documents_to_rank` lists them.
    """
    width = max(1, *map(len, documents))
    cells = np.concatenate([row * width + np.arange(len(d)) for row, d in enumerate(documents)])
    targets = np.zeros((len(documents), width))
    for row, each in zip(targets, judged, strict=True):
        own = _targets(each)
        row[: len(own)] = own
    padding = np.full(targets.size, -1e30)
    padding[cells] = 0
    listed, slots, postings = batch.matches(documents)
    values = _values(batch.index, postings, scoring)
    products = slot_weights.index_select(0, torch.from_numpy(slots)) * values
    if scoring.tie_breaker < 1:
        is_best = torch.from_numpy(_is_best(listed, groups[slots], products.detach().numpy()))
        products = torch.where(is_best, products, scoring.tie_breaker * products)
    scores = torch.from_numpy(padding).index_add(0, torch.from_numpy(cells[listed]), products)
    return -(torch.from_numpy(targets) * scores.view(-1, width).log_softmax(dim=1)).sum()


def _values(index: Index, postings: np.ndarray, scoring: Scoring) -> Tensor:
    """The index holds them for its own weights of the fields, from which learned ones differ."""
    values = torch.from_numpy(index.by_document.values[postings]).double()
    if isinstance(scoring.title, Tensor) and any(own := index.scoring.field_weights):
        fields = zip(index.fields_by_document, scoring.field_weights, own, strict=True)
        for field, weight, stored in fields:
            values = values + (weight - stored) * torch.from_numpy(field[postings]).double()
    return values


@compiled()
def _is_best(listed: np.ndarray, groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Whether each match has its group's highest score in its document. `listed` is sorted."""
    is_best = np.zeros(len(scores), np.bool_)
    leaders = np.full(groups.max() + 1 if len(groups) else 0, -1)
    for at, group in enumerate(groups):
        leader = leaders[group]
        if leader >= 0 and listed[leader] == listed[at]:
            if scores[leader] >= scores[at]:
                continue
            is_best[leader] = False
        is_best[at], leaders[group] = True, at
    return is_best


def _targets(judged: Judgements) -> np.ndarray:
    if judged.weighted:
        return judged.weighted[1][:_MAX_RELEVANT]
    levels = np.unique(judged.grades[:_MAX_RELEVANT], return_inverse=True)[1]
    gains = 2.0 ** (levels + 1) - 1
    return gains / max(gains.sum(), 1)


class _ExpectedTerms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, batch: Batch, inference: Inference) -> Tensor:
        ctx.batch, ctx.size, ctx.inference = batch, len(weights), inference
        return torch.from_numpy(batch.term_counts(ctx.inference.counts)).double()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        rewards = ctx.batch.edge_shares(gradient.numpy())
        by_edge = covariances(ctx.batch.forest, ctx.inference, rewards)
        return torch.from_numpy(feature_totals(ctx.batch.forest, by_edge, ctx.size)), None, None
