"""Attention for a batch whose tokens lie in one row, with no padding and no prefix twice.

Every layer but attention treats each token alone, so only attention needs to know the sequences.
It is handed a layout, which gathers them. A system prompt is then computed once for a batch, and
a query once for all its beams or rollouts.
"""

from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ATTENTION = "mlcl_packed"  # the name under which transformers knows `attention`


class Layout(Protocol):
    tokens: Tensor  # (packed,)
    positions: Tensor  # (packed,) of each token in its own sequence

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any
    ) -> Tensor:
        """All are (packed, heads, width). Keys and values may have fewer heads."""


def attention(
    layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float | None = None,
    dropout: float = 0.0,
    **unused: object,
) -> tuple[Tensor, None]:
    """For transformers' AttentionInterface, which gives (1, heads, packed, width)."""
    parts = (part[0].transpose(0, 1).to(value.dtype) for part in (query, key, value))
    return layout.attend(layer, *parts, scale=scaling, dropout_p=dropout)[None], None


class Sequences:
    """Whole sequences. What a row has in common with the start of the row above is left out."""

    def __init__(self, tokens: Tensor, lengths: Tensor) -> None:
        width = tokens.size(1)
        self.filled = torch.arange(width, device=tokens.device) < lengths[:, None]
        as_above = (tokens[1:] == tokens[:-1]) & self.filled[:-1]
        own = self.filled & ~F.pad(as_above.cumprod(1), (0, 0, 1, 0)).bool()
        numbers = own.flatten().cumsum(0).view_as(own) - 1
        self.places = (numbers * own).cummax(0).values  # (rows, width) in the packed row
        self._own_cells = own.flatten().nonzero().squeeze(1)
        self.tokens, self.positions = tokens[own], self._own_cells % width

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any
    ) -> Tensor:
        dtype = torch.float32 if value.is_cpu else value.dtype  # there, twice as fast as bf16
        # With `enable_gqa` in its place, fp32 on CUDA gets the kernel that stores every score.
        key, value = (p.repeat_interleave(query.size(1) // p.size(1), 1) for p in (key, value))
        queries, keys, values = (_gathered(p.to(dtype), self.places) for p in (query, key, value))
        with torch.autocast(value.device.type, enabled=False):
            # Padding is on the right, where causal attention never looks.
            mixed = F.scaled_dot_product_attention(queries, keys, values, is_causal=True, **options)
        return mixed.transpose(1, 2).flatten(0, 1).index_select(0, self._own_cells).to(value.dtype)


def hosts_of(tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that are not just the start of the next, and for each row which of these has it.

    So the answers of a conversation, in order, are read as one sequence.
    """
    is_padding = torch.arange(tokens.size(1), device=tokens.device) >= lengths[:-1, None]
    goes_on = ((tokens[:-1] == tokens[1:]) | is_padding).all(1) & (lengths[:-1] <= lengths[1:])
    is_host = F.pad(~goes_on, (0, 1), value=True)
    return is_host.nonzero().squeeze(1), is_host.cumsum(0) - is_host.long()


class Continuations:
    """Sequences that grow. Each key and value is stored once, and a row is a list of places."""

    def __init__(self, tokens: Tensor, lengths: Tensor) -> None:
        self._starts: Sequences | None = Sequences(tokens, lengths)
        self.tokens, self.positions = self._starts.tokens, self._starts.positions
        self._places, self._filled = self._starts.places, self._starts.filled
        self.newest = self._places.gather(1, lengths[:, None] - 1).squeeze(1)  # in `tokens`
        self._stores: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        self._stored = 0  # tokens, before those now in `tokens`

    def append(self, tokens: Tensor) -> None:
        """Make one more token for each row the next input of the model."""
        self._starts, self._stored = None, self._stored + len(self.tokens)
        self.tokens, self.positions = tokens, self._filled.sum(1)
        self.newest = torch.arange(len(tokens), device=tokens.device)
        self._places = torch.cat([self._places, self._stored + self.newest[:, None]], dim=1)
        self._filled = F.pad(self._filled, (0, 1), value=True)

    def keep(self, rows: Tensor) -> None:
        """Go on with these rows, which may repeat."""
        self._places, self._filled = self._places[rows], self._filled[rows]

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any
    ) -> Tensor:
        if self._starts:
            self._stores[layer] = key.contiguous(), value.contiguous()
            return self._starts.attend(layer, query, key, value, **options)
        keys, values = self._stores[layer]
        self._stores[layer] = self._with(keys, key), self._with(values, value)
        keys, values = (_gathered(store, self._places) for store in self._stores[layer])
        grouped = query.unflatten(1, (key.size(1), -1))  # heads that share keys, as time steps
        mask = self._filled[:, None, None]
        return F.scaled_dot_product_attention(grouped, keys, values, mask, **options).flatten(1, 2)

    def _with(self, store: Tensor, new: Tensor) -> Tensor:
        end = self._stored + len(new)
        if end > len(store):
            store = torch.cat([store[: self._stored], new.new_empty(end, *new.shape[1:])])
        store[self._stored : end] = new
        return store


def _gathered(packed: Tensor, places: Tensor) -> Tensor:
    """(rows, heads, time, width)"""
    return packed.index_select(0, places.flatten()).unflatten(0, places.shape).transpose(1, 2)
