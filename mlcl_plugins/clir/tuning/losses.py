"""The structured SVM's two losses, and the listwise loss. Each sums over the batch's queries.

The first two are from Sokolov, Hieber and Riezler, "Learning to Translate Queries for CLIR".
The dynamic programme runs on the CPU in double precision, wherever the model is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlcl_plugins.clir.forest.programme import covariances, edge_scores, feature_totals
from mlcl_plugins.clir.tuning.proxy import fear, hope, oracle
from mlcl_plugins.clir.tuning.queries import MAX_TERMS, Batch, Judgements

_MAX_RELEVANT = 200  # of one query, in one softmax


def structured_loss(weights: Tensor, batch: Batch, gains: np.ndarray, *, ramp: bool) -> Tensor:
    """L_svm = w · h(fear) + Δ(fear) − w · h(oracle), and
    L_ramp = w · h(fear) + Δ(fear) − (w · h(hope) − Δ(hope)).

    Args:
        weights: (features,) float64.
        gains: (edges,) each edge's share of the proxy S.
    """
    scores = edge_scores(batch.forest, weights.detach().numpy())
    worst, ideal = fear(batch, scores, gains), oracle(batch, scores, gains)
    good = hope(batch, scores, gains) if ramp else ideal
    penalties = float(gains @ (2 * ideal - worst - good))
    difference = feature_totals(batch.forest, worst - good, len(weights))
    return weights @ torch.from_numpy(difference) + penalties


def expected_terms(weights: Tensor, batch: Batch) -> Tensor:
    """(slots,) the expected count of each query term, differentiable in the feature weights."""
    return _ExpectedTerms.apply(weights, batch)


def documents_to_rank(
    batch: Batch, slot_weights: np.ndarray, judged: Sequence[Judgements], negatives: int
) -> list[np.ndarray]:
    """For each query, its relevant documents and then the best of the others."""
    lists = []
    for query, each in zip(batch.queries(slot_weights, MAX_TERMS), judged, strict=True):
        others = each.rivals(batch.index, query, negatives, each.wanted)
        lists.append(np.concatenate([each.wanted[:_MAX_RELEVANT], others]))
    return lists


def listwise_loss(
    slot_weights: Tensor,
    batch: Batch,
    judged: Sequence[Judgements],
    documents: Sequence[np.ndarray],
) -> Tensor:
    """−Σ_d p(d) · ln softmax(s)_d, with s_d = Σ_t weight(t) · bm25(t, d).

    The target p is proportional to the gain 2^level − 1, where a level is the rank of a grade
    among the query's own. Clicks and a teacher give p themselves, and with it a query's weight.

    Args:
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
    listed, slots, values = batch.matches(documents)
    products = slot_weights.index_select(0, torch.from_numpy(slots)) * torch.from_numpy(values)
    scores = torch.from_numpy(padding).index_add(0, torch.from_numpy(cells[listed]), products)
    return -(torch.from_numpy(targets) * scores.view(-1, width).log_softmax(dim=1)).sum()


def _targets(judged: Judgements) -> np.ndarray:
    if judged.weighted:
        return judged.weighted[1][:_MAX_RELEVANT]
    levels = np.unique(judged.grades[:_MAX_RELEVANT], return_inverse=True)[1]
    gains = 2.0 ** (levels + 1) - 1
    return gains / max(gains.sum(), 1)


class _ExpectedTerms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, batch: Batch) -> Tensor:
        scores = edge_scores(batch.forest, weights.detach().numpy())
        ctx.batch, ctx.size = batch, len(weights)
        ctx.inference = batch.infer(scores, viterbi=False)
        return torch.from_numpy(batch.term_counts(ctx.inference.counts)).double()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        rewards = ctx.batch.edge_shares(gradient.numpy())
        by_edge = covariances(ctx.batch.forest, ctx.inference, rewards)
        return torch.from_numpy(feature_totals(ctx.batch.forest, by_edge, ctx.size)), None
