"""The likelihood of given text under any fairseq encoder-decoder."""

from typing import Any

import torch
from fairseq.models import BaseFairseqModel
from torch import Tensor

from mlcl_plugins.dialog.data.tokens import EOS, PAD
from mlcl_plugins.dialog.weighting.rollout import chunks

_CPU_TOKENS, _GPU_TOKENS = 768, 4096  # scored at a time, to bound the logits of any model


def decoder_input(responses: Tensor) -> Tensor:
    """The responses shifted right, behind fairseq's start symbol."""
    shifted = responses.roll(1, dims=1).masked_fill(responses == PAD, PAD)
    shifted[:, 0] = EOS
    return shifted


def token_nll(
    model: BaseFairseqModel, net_input: dict[str, Tensor], target: Tensor
) -> tuple[Tensor, dict[str, Any]]:
    """(batch, time) -log p of each target token, 0 at padding; and the decoder's extra output."""
    if getattr(model, "scores_targets", False):
        return model(**net_input, target=target)
    output = model(**net_input)
    picked = model.get_normalized_probs(output, log_probs=True).gather(2, target[:, :, None])
    return -picked.squeeze(2).masked_fill(target == PAD, 0), output[1]


@torch.no_grad()
def log_likelihoods(model: BaseFairseqModel, sources: Tensor, targets: Tensor) -> Tensor:
    """log p(target | source) for each row of two padded batches, in natural logs."""
    source_lengths, target_lengths = (sources != PAD).sum(1), (targets != PAD).sum(1)
    by_target_then_source = target_lengths * (sources.size(1) + 1) + source_lengths
    order = by_target_then_source.argsort(stable=True)
    totals = torch.zeros(len(sources), device=sources.device)
    for part in chunks(target_lengths[order], _CPU_TOKENS if sources.is_cpu else _GPU_TOKENS):
        lengths, longest_first = source_lengths[order[part]].sort(descending=True, stable=True)
        rows = order[part][longest_first]
        target = targets[rows, : int(target_lengths[rows].max())]
        net_input = {
            "src_tokens": sources[rows, : int(lengths[0])],
            "src_lengths": lengths,
            "prev_output_tokens": decoder_input(target),
        }
        totals[rows] = -token_nll(model, net_input, target)[0].sum(1)
    return totals
