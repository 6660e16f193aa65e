"""A trained calibrator, frozen, that reads another model's token ids."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mlcl_plugins.dialog.calibrator.earlier_turns import split_turns
from mlcl_plugins.dialog.calibrator.network import SCORERS, QuerySide, RankCalibrator
from mlcl_plugins.dialog.data.tokens import id_map


class FrozenScorer:
    """Not a Module, so a trainer that holds one neither trains, saves nor wraps it.

    `history` is how many earlier turns it reads, where the queries may hold more.
    """

    def __init__(
        self,
        network: RankCalibrator,
        symbols: Sequence[str],
        *,
        query_symbols: Sequence[str],
        response_symbols: Sequence[str],
        history: int | None = None,
    ) -> None:
        self._history = history
        self.network = network.eval().requires_grad_(False)
        self.query_ids = torch.from_numpy(id_map(query_symbols, symbols))
        self.response_ids = torch.from_numpy(id_map(response_symbols, symbols))
        self._original = self
        self._copies = {(network.rarity.device, network.rarity.dtype): self}

    def to(self, device: torch.device, dtype: torch.dtype) -> "FrozenScorer":
        """A copy, made once from the original weights, so that no cast rounds them for good."""
        if (device, dtype) not in self._copies:
            moved = copy.copy(self._original)
            moved.network = copy.deepcopy(moved.network).to(device, dtype)
            moved.query_ids = moved.query_ids.to(device)
            moved.response_ids = moved.response_ids.to(device)
            self._copies[device, dtype] = moved
        return self._copies[device, dtype]

    def encode(self, queries: Tensor) -> QuerySide:
        if self._history is not None:
            _, queries = split_turns(queries, self._history)
        return self.network.encode_queries(self.query_ids[queries])

    def __call__(self, queries: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """Encode the queries once; the result gives (responses, 3) scores in [0, 1]."""
        encoded = self.encode(queries)

        def score(owners: Tensor, responses: Tensor) -> Tensor:
            if not len(responses):
                return torch.zeros(0, len(SCORERS), device=responses.device)
            return self.network(encoded, owners, self.response_ids[responses]).float().sigmoid()

        return score
