"""Our LSTM as a rollout policy: each query is encoded once, and its encoding is never copied."""

import torch
from torch import Tensor

from mlcl_plugins.dialog.generator.network import QueryEncoder, ResponseDecoder, attend
from mlcl_plugins.dialog.generator.sampling import OutputSampler

_CPU_ROWS = 512  # the gates of this many rows stay in the cache


class LstmPolicy:
    def __init__(self, encoder: QueryEncoder, decoder: ResponseDecoder) -> None:
        self._encoder = encoder
        self._decoder = decoder
        self._sampler = OutputSampler(decoder.output_weight(), decoder.output.bias)
        on_cpu = decoder.output.bias.is_cpu
        self.max_rows = 4096 if on_cpu else 65536
        self._step = _CPU_ROWS if on_cpu else self.max_rows

    def start(self, queries: Tensor) -> None:
        self._encoded = self._encoder(queries)
        self._owners = torch.arange(len(queries), device=queries.device)
        self._hidden, self._cell = (list(part.clone()) for part in self._encoded.first_state())

    def advance(self, tokens: Tensor) -> None:
        for start in range(0, len(tokens), self._step):
            rows = slice(start, start + self._step)
            inputs = self._decoder.embed(tokens[rows])
            for hidden, cell, weights in zip(
                self._hidden, self._cell, self._decoder.lstm.all_weights, strict=True
            ):
                inputs, cell[rows] = torch.lstm_cell(inputs, (hidden[rows], cell[rows]), *weights)
                hidden[rows] = inputs

    def draw(self, rows: Tensor, uniform: Tensor) -> Tensor:
        hidden = self._hidden[-1]
        parts = zip(hidden.split(self._step), self._context(hidden).split(self._step), strict=True)
        features = torch.cat([self._features(*part) for part in parts])
        return self._sampler(features, rows, uniform)

    def keep(self, rows: Tensor) -> None:
        self._owners = self._owners[rows]
        self._hidden = [layer.index_select(0, rows) for layer in self._hidden]
        self._cell = [layer.index_select(0, rows) for layer in self._cell]

    def _features(self, hidden: Tensor, context: Tensor) -> Tensor:
        states, memory = self._decoder.states(hidden, context), self._decoder.memory
        return states if memory is None else torch.cat([states, memory.summary(states)], dim=1)

    def _context(self, hidden: Tensor) -> Tensor:
        """Lay the rows out by query, and attend as if they were one query's time steps."""
        queries, width = len(self._encoded.keys), hidden.size(1)
        ranks = torch.arange(len(hidden), device=hidden.device)
        ranks -= torch.searchsorted(self._owners, self._owners)
        most = int(ranks.max()) + 1
        places = self._owners * most + ranks
        grid = hidden.new_zeros(queries * most, width).index_copy_(0, places, hidden)
        context = attend(grid.view(queries, most, width), self._encoded)
        return context.view(-1, width).index_select(0, places)
