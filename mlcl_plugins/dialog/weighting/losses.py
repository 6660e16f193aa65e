"""The terms of Eq. 12, and the ways of turning a token's score q_t into its weight."""

from typing import NamedTuple

import torch
from torch import Tensor

from mlcl_plugins.dialog.data.tokens import EOS, PAD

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
    spread = spread or spread_of(scores[words])
    return torch.where(words, torch.exp(_standardised(scores, spread) / temperature), 1.0)


def pair_weights(scores: Tensor, *, contrast: float, spread: Spread | None = None) -> Tensor:
    """exp(contrast * z) for each pair, from the calibrator's score of its true response.

    q_t scores the samples that start at a word, and says little about the response that has it.
    """
    return torch.exp(contrast * _standardised(scores, spread or spread_of(scores)))


def scaled_at_end(weights: Tensor, tokens: Tensor, factor: float) -> Tensor:
    """Contrast weights average above 1, so at a factor of 1 going on is taught more than ending."""
    return torch.where(tokens == EOS, factor * weights, weights)


def own_probabilities(nll: Tensor) -> Tensor:
    """The weights of dynamic fine-tuning (DFT), a control that needs no calibrator."""
    return torch.exp(-nll.detach())


def spread_of(scores: Tensor) -> Spread:
    if not len(scores):
        return Spread(0.0, 0.0)
    return Spread(float(scores.mean()), float(scores.std(correction=0)))


def _standardised(scores: Tensor, spread: Spread) -> Tensor:
    z = (scores - spread.mean) / max(spread.deviation, 1e-4)
    return z.clamp(-CONTRAST_CLIP, CONTRAST_CLIP)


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
