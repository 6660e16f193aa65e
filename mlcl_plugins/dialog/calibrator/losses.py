"""Eq. 4 to 6, as sums."""

import torch
import torch.nn.functional as F
from torch import Tensor

MARGIN = 0.25  # one quality level


def negative_sampling_loss(true_logits: Tensor, false_logits: Tensor) -> Tensor:
    """Eq. 4 as binary cross-entropy. As written it is linear in the score, and would saturate."""
    return F.softplus(-true_logits).sum() + F.softplus(false_logits).sum()


def pointwise_loss(scores: Tensor, levels: Tensor) -> Tensor:
    """Eq. 5, over the responses whose level is not NaN."""
    known = ~levels.isnan()
    return ((levels[known] - scores[known]) ** 2).sum()


def pairwise_loss(better: Tensor, worse: Tensor, *, margin: float = MARGIN) -> Tensor:
    """Eq. 6."""
    return torch.relu(margin - better + worse).sum()


def preferences(better: Tensor, worse: Tensor) -> Tensor:
    """How often the better response scores higher, summed over dimension 0; a tie counts half."""
    return ((better > worse).float() + 0.5 * (better == worse)).sum(0)


def teacher_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Eq. 4 and 5 again, against a teacher's soft relevance and quality: both are (..., 2+)."""
    relevance = F.binary_cross_entropy_with_logits(logits[..., 0], targets[..., 0], reduction="sum")
    return relevance + pointwise_loss(logits[..., 1].sigmoid(), targets[..., 1])
