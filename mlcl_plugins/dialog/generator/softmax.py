"""The softmax layer fused with its loss, which is where a small model spends most of its time."""

from typing import Any

import torch
from torch import Tensor


def output_nll(features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """-log softmax(W features + b)[target], for features (tokens, width): (tokens,) in fp32."""
    return _OutputNll.apply(features, weight, bias, targets)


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
