"""Exact sampling from a softmax, at a small part of the cost of `torch.multinomial`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from mlcl_plugins.dialog.data.tokens import NEVER_GENERATED
from mlcl_plugins.files.errors import InputError

BLOCK = 64
_CPU_LOGITS = 2**21  # 8 MiB of them stay in the cache between the product and the draw
_GPU_LOGITS = 2**27
_IMPOSSIBLE = -1e4


def draw(weights: Tensor, rows: Tensor, uniform: Tensor) -> Tensor:
    """Draw a block of words by its total, then a word within it.

    Args:
        weights: (distributions, a multiple of BLOCK) unnormalised probabilities.
        rows: (draws,) the distribution that each draw is from.
        uniform: (draws, 2) in [0, 1).
    """
    blocks = weights.view(len(weights), -1, BLOCK)
    totals = blocks.sum(-1)
    if totals.isnan().any():
        raise InputError(
            "the generator's probabilities are NaN, so its training has diverged. "
            "Lower --lr or add --clip-norm, and train again in a new --save-dir."
        )
    return _draw_from_blocks(blocks, totals, rows, uniform)


def padded_to_blocks(logits: Tensor) -> Tensor:
    return F.pad(logits.float(), (0, -logits.size(1) % BLOCK), value=-math.inf)


def draw_from_logits(logits: Tensor, rows: Tensor, uniform: Tensor) -> Tensor:
    logits = padded_to_blocks(logits)
    logits[:, NEVER_GENERATED] = -math.inf
    return draw(logits.softmax(-1), rows, uniform)


def nucleus(logits: Tensor, mass: float) -> Tensor:
    """Ban all but the fewest likeliest words that have this much probability (top-p)."""
    if mass >= 1:
        return logits
    probabilities, order = logits.softmax(-1).sort(descending=True, stable=True)
    beyond = probabilities.cumsum(-1) - probabilities >= mass
    return logits.masked_fill(beyond.scatter(-1, order, beyond), -math.inf)


class OutputSampler:
    """A softmax layer fused with the draw, so that only a few rows of logits exist at a time."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        # The bias is one more column, and the logits are in base 2 since exp2 is quicker.
        table = torch.cat([weight, bias[:, None]], dim=1).float() / math.log(2)
        table = F.pad(table, (0, 0, 0, -len(table) % BLOCK))
        for banned in (NEVER_GENERATED, slice(len(weight), None)):
            table[banned] = 0
            table[banned, -1] = _IMPOSSIBLE
        self._table = table.T.contiguous().to(weight.dtype)
        rows = max((_CPU_LOGITS if weight.is_cpu else _GPU_LOGITS) // len(table), 128)
        self._logits = weight.new_empty(rows, len(table))

    def __call__(self, features: Tensor, rows: Tensor, uniform: Tensor) -> Tensor:
        """As `draw`, for the distributions softmax(W features + b); `rows` must be ascending."""
        features = F.pad(features, (0, 1), value=1.0)
        size = len(self._logits)
        starts = torch.arange(0, len(features) + size, size, device=rows.device)
        cuts = torch.searchsorted(rows, starts).tolist()
        return torch.cat(
            [
                self._draw(part, rows[first:last] - index * size, uniform[first:last])
                for index, (part, first, last) in enumerate(
                    zip(features.split(size), cuts, cuts[1:], strict=False)
                )
            ]
        )

    def _draw(self, features: Tensor, rows: Tensor, uniform: Tensor) -> Tensor:
        logits = torch.mm(features, self._table, out=self._logits[: len(features)])
        blocks = logits.float().exp2_().view(len(features), -1, BLOCK)
        totals = blocks.sum(-1)
        mass = totals.sum(-1)
        if not bool(((mass > 1e-20) & (mass < 1e30)).all()):
            # Logits are seldom this extreme, so the usual shift by the maximum waits till now.
            shifted = (features @ self._table).float()
            return draw((shifted - shifted.amax(-1, keepdim=True)).exp2_(), rows, uniform)
        return _draw_from_blocks(blocks, totals, rows, uniform)


def _draw_from_blocks(blocks: Tensor, totals: Tensor, rows: Tensor, uniform: Tensor) -> Tensor:
    block = _invert(totals.index_select(0, rows), uniform[:, :1])
    within = blocks.view(-1, BLOCK).index_select(0, rows * blocks.size(1) + block)
    return block * BLOCK + _invert(within, uniform[:, 1:])


def _invert(weights: Tensor, uniform: Tensor) -> Tensor:
    """The inverse CDF. The point lies in (0, total], so an item of weight 0 is never drawn."""
    cumulative = weights.cumsum(-1)
    return torch.searchsorted(cumulative, (1 - uniform) * cumulative[:, -1:]).squeeze(1)
