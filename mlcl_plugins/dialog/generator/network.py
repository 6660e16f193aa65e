"""The generator: an attention LSTM (section 2.2) with a keyword memory (section 2.5)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mlcl_plugins.dialog.data.tokens import PAD

State = tuple[Tensor, Tensor]  # an LSTM's hidden and cell states, each (layers, batch, hidden)


class Encoded(NamedTuple):
    keys: Tensor  # (batch, source, hidden)
    values: Tensor  # (batch, source, hidden)
    padding: Tensor  # (batch, source) bool
    summary: Tensor  # (batch, layers, hidden): the decoder's first hidden state

    def select(self, rows: Tensor) -> "Encoded":
        return Encoded(*(part.index_select(0, rows) for part in self))

    def first_state(self) -> State:
        hidden = self.summary.transpose(0, 1).contiguous()
        return hidden, torch.zeros_like(hidden)


def embedding(size: int, dim: int) -> nn.Embedding:
    table = nn.Embedding(size, dim, padding_idx=PAD)
    with torch.no_grad():
        table.weight.normal_(0, 0.1)[PAD] = 0
    return table


class QueryEncoder(nn.Module):
    """The bidirectional LSTM of Eq. 1.

    Each direction is its own LSTM over right-padded text. That gives what a packed sequence
    would, and keeps the fused CPU kernel, which packing loses.
    """

    def __init__(self, embed: nn.Embedding, *, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embed = embed
        self.dropout = nn.Dropout(dropout)
        widths = [embed.embedding_dim] + [2 * hidden] * (layers - 1)
        self.rightward = nn.ModuleList(nn.LSTM(w, hidden, batch_first=True) for w in widths)
        self.leftward = nn.ModuleList(nn.LSTM(w, hidden, batch_first=True) for w in widths)
        self.keys = nn.Linear(2 * hidden, hidden, bias=False)
        self.values = nn.Linear(2 * hidden, hidden, bias=False)
        self.summary = nn.Linear(2 * hidden, layers * hidden)

    def forward(self, tokens: Tensor) -> Encoded:
        padding = tokens == PAD
        rows = torch.arange(len(tokens), device=tokens.device)[:, None]
        steps = torch.arange(tokens.size(1), device=tokens.device)
        last = (~padding).sum(1, keepdim=True) - 1
        mirror = torch.where(padding, steps, last - steps)

        states = self.embed(tokens)
        for rightward, leftward in zip(self.rightward, self.leftward, strict=True):
            states = self.dropout(states)
            right, left = rightward(states)[0], leftward(states[rows, mirror])[0]
            states = torch.cat([right, left[rows, mirror]], dim=-1)
        ends = torch.cat([right[rows, last], left[rows, last]], dim=-1)
        summary = torch.tanh(self.summary(ends)).view(len(tokens), len(self.rightward), -1)
        return Encoded(self.keys(states), self.values(states), padding, summary)


class KeywordMemory(nn.Module):
    def __init__(self, *, size: int, dim: int, hidden: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(size, dim) * dim**-0.5)  # K
        self.project = nn.Linear(hidden, dim, bias=False)  # W_K

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 10: the alignments p(k_j | s_t), (..., size), and the summary c^k_t, (..., dim)."""
        alignments = F.linear(self.project(states), self.vectors).tanh_()
        return alignments, alignments @ (self.vectors / len(self.vectors))

    def summary(self, states: Tensor) -> Tensor:
        """c^k_t alone, through tanh(x) = 2 sigmoid(2x) - 1, which on a CPU is thrice as quick."""
        gates = F.linear(2 * self.project(states), self.vectors).sigmoid_()
        return torch.addmm(-self.vectors.mean(0), gates, self.vectors, alpha=2 / len(self.vectors))


class ResponseDecoder(nn.Module):
    """Eq. 2 and 3. With `tied`, the softmax layer reuses the word embeddings."""

    def __init__(
        self,
        embed: nn.Embedding,
        memory: KeywordMemory | None,
        *,
        hidden: int,
        layers: int,
        dropout: float,
        tied: bool,
    ) -> None:
        super().__init__()
        self.embed = embed
        self.memory = memory
        self.dropout = nn.Dropout(dropout)
        between = dropout if layers > 1 else 0.0
        self.lstm = nn.LSTM(embed.embedding_dim, hidden, layers, batch_first=True, dropout=between)
        self.combine = nn.Linear(hidden, hidden)
        self.output = nn.Linear(hidden, embed.num_embeddings)
        if tied:
            self.output.weight = embed.weight
        if memory is not None:
            self.memory_output = nn.Linear(memory.vectors.size(1), embed.num_embeddings, bias=False)

    def forward(
        self, tokens: Tensor, encoded: Encoded, state: State | None = None
    ) -> tuple[Tensor, Tensor | None, State]:
        """Return the softmax layer's input [s_t; c^k_t], the keyword alignments and the state."""
        hidden, state = self.lstm(self.dropout(self.embed(tokens)), state or encoded.first_state())
        assert state is not None
        states = self.states(hidden, attend(hidden, encoded))
        if self.memory is None:
            return states, None, state
        alignments, knowledge = self.memory(states)
        return torch.cat([states, knowledge], dim=-1), alignments, state

    def states(self, hidden: Tensor, context: Tensor) -> Tensor:
        """s_t of Eq. 2."""
        return self.dropout(torch.tanh(self.combine(hidden) + context))

    def output_weight(self) -> Tensor:
        """(vocabulary, features); the bias is `self.output.bias`."""
        if self.memory is None:
            return self.output.weight
        return torch.cat([self.output.weight, self.memory_output.weight], dim=1)


def attend(hidden: Tensor, encoded: Encoded) -> Tensor:
    """The context c_t, (batch, steps, hidden), for hidden states of the same shape."""
    return torch.bmm(attention(hidden, encoded), encoded.values)


def attention(hidden: Tensor, encoded: Encoded) -> Tensor:
    """(batch, steps, source) the share of each source token in the context."""
    scores = torch.bmm(hidden, encoded.keys.transpose(1, 2))
    scores = scores.masked_fill(encoded.padding[:, None], -torch.inf)
    return scores.softmax(-1)
