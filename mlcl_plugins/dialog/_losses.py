"""The terms of Eq. 12, and the ways of turning a token's score q_t into its weight."""

from typing import NamedTuple

import torch
from torch import Tensor

from mlcl_plugins.dialog._tokens import EOS, PAD

CONTRAST_CLIP = 2.0


class Spread(NamedTuple):
    mean: float
    deviation: float


def is_word(tokens: Tensor) -> Tensor:
    return (tokens != PAD) & (tokens != EOS)


def contrast_weights(
    scores: Tensor, words: Tensor, *, temperature: float, spread: Spread | None = None
) -> Tensor:
    """exp(z_t / temperature), where z_t is q_t standardised and clipped; 1 where not a word.

    q_t varies little, so the paper's 1 + q_t is nearly constant. Without a `spread` for the
    whole training set, the batch's own is used.
    """
    if spread is None:
        values = scores[words] if words.any() else scores.new_zeros(1)
        spread = Spread(float(values.mean()), float(values.std(correction=0)))
    z = (scores - spread.mean) / max(spread.deviation, 1e-4)
    return torch.where(words, torch.exp(z.clamp(-CONTRAST_CLIP, CONTRAST_CLIP) / temperature), 1.0)


def weighted_nll(nll: Tensor, weights: Tensor) -> Tensor:
    """L_RC of section 2.4, summed. Both are (batch, time), and `nll` is 0 at padding."""
    return (weights.detach() * nll).sum()


def keyword_loss(alignments: Tensor, keywords: Tensor, *, keep: Tensor) -> Tensor:
    """L_KI of Eq. 11, summed: -sum_t sum_j b_j * sigmoid(p(k_j | s_t)).

    Args:
        alignments: (batch, time, memory) p(k_j | s_t) of Eq. 10.
        keywords: (batch, most) the j with b_j = 1, padded with -1.
        keep: (batch, time) bool, False at padding.
    """
    slots = keywords.clamp(min=0)[:, None].expand(-1, alignments.size(1), -1)
    counted = keep[:, :, None] & (keywords >= 0)[:, None]
    return -(alignments.gather(2, slots).float().sigmoid() * counted).sum()
