"""Unlikelihood (Welleck et al. 2020) of going on as the context does.

Token weights move probability towards telling words, and for a model that can copy, the easiest of
those are the query's own. Weights on true tokens cannot forbid a token that is not there; this can.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mlcl_plugins.dialog.data.tokens import EOS, NO_WORD, PAD

_START = -2
_MOST_PROBABLE = 1 - 1e-4
_LATEST = 1024


def latest(contexts: Tensor) -> Tensor:
    """The tokens that an echo may repeat. Memory grows with their number times an answer's."""
    starts = ((contexts != PAD).sum(1, keepdim=True) - _LATEST).clamp(min=0)
    columns = torch.arange(min(contexts.size(1), _LATEST), device=contexts.device)
    return contexts.gather(1, starts + columns)


def echoing(contexts: Tensor, answers: Tensor, forms: Tensor) -> Tensor:
    """(rows, time, context) bool: where a context's token would repeat one of its bigrams.

    These are the bigrams that `copied_share` of data/repetition.py would count in a response.
    A turn's start counts as a word. What the true answer says next is never an echo.

    Args:
        forms: (vocabulary,) the same number for tokens that differ only in case or blanks.
    """
    said, answered = forms[contexts], forms[answers]
    before_said, before_answered = _previous(contexts, said), _previous(answers, answered)
    follows = before_answered[:, :, None] == before_said[:, None]
    is_bigram = (said != NO_WORD) & (before_said != NO_WORD)
    is_true = answered[:, :, None] == said[:, None]
    return follows & is_bigram[:, None] & ~is_true & (answers != PAD)[:, :, None]


def echo_loss(log_probs: Tensor, echoes: Tensor) -> Tensor:
    """-sum log(1 - p) over the `echoes`. Both are (rows, time, context)."""
    return -torch.log1p(-log_probs[echoes].exp().clamp(max=_MOST_PROBABLE)).sum()


def _previous(tokens: Tensor, forms: Tensor) -> Tensor:
    return F.pad(forms.masked_fill(tokens == EOS, _START)[:, :-1], (1, 0), value=_START)
