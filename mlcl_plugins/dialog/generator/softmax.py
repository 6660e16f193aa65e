"""The softmax layer, which takes most of a small model's time and of a large one's memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

_LSTM_LOGITS = 2**26  # at a time; a batch of the paper's size has fewer


def in_slices(
    score: Callable[[Tensor, Tensor], Tensor], features: Tensor, targets: Tensor, *, size: int
) -> Tensor:
    """`score(features, targets)`, while the logits of only `size` tokens exist at any time.

    The backward pass computes each slice's logits again. It starts at the last, which is kept.
    """
    *earlier, last = zip(features.split(max(size, 1)), targets.split(max(size, 1)), strict=True)
    scores = [checkpoint(score, *part, use_reentrant=False) for part in earlier]
    return torch.cat([*scores, score(*last)])


def output_nll(features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """-log softmax(W features + b)[target], for features (tokens, width): (tokens,) in fp32."""

    def nll(part: Tensor, words: Tensor) -> Tensor:
        return _OutputNll.apply(part, weight, bias, words)

    return in_slices(nll, features, targets, size=_LSTM_LOGITS // len(weight))


class _OutputNll(torch.autograd.Function):
    """Holds one (tokens, vocabulary) matrix, where autograd would make and fill four."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor
    ) -> Tensor:
        rows = torch.arange(len(targets), device=targets.device)
        logits = torch.addmm(bias, features, weight.T).float()
        features = features.to(weight.dtype)  # under autocast they may differ
        picked = logits[rows, targets]
        highest = logits.amax(1)
        probabilities = torch.softmax(logits, 1, out=logits)
        # The likeliest word's probability never underflows, so it gives the normaliser.
        nll = highest - probabilities.amax(1).log() - picked
        probabilities[rows, targets] -= 1  # now the gradient of the NLL by the logits
        ctx.save_for_backward(features, weight, probabilities)
        return nll

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, errors = ctx.saved_tensors
        errors, upstream = errors.to(weight.dtype), upstream.to(weight.dtype)
        by_weight = errors.T @ (features * upstream[:, None])
        return (errors @ weight) * upstream[:, None], by_weight, upstream @ errors, None
