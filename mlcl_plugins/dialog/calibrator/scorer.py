"""A trained calibrator, frozen, that reads another model's token ids."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mlcl_plugins.dialog.calibrator.network import SCORERS, RankCalibrator
from mlcl_plugins.dialog.data.tokens import id_map


class FrozenScorer:
    """Not a Module, so a trainer that holds one neither trains, saves nor wraps it."""

    def __init__(
        self,
        network: RankCalibrator,
        symbols: Sequence[str],
        *,
        query_symbols: Sequence[str],
        response_symbols: Sequence[str],
    ) -> None:
        self.network = network.eval().requires_grad_(False)
        self.query_ids = torch.from_numpy(id_map(query_symbols, symbols))
        self.response_ids = torch.from_numpy(id_map(response_symbols, symbols))

    def to(self, device: torch.device, dtype: torch.dtype) -> "FrozenScorer":
        self.network.to(device, dtype)
        self.query_ids, self.response_ids = self.query_ids.to(device), self.response_ids.to(device)
        return self

    def __call__(self, queries: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """Encode the queries once; the result gives (responses, 3) scores in [0, 1]."""
        encoded = self.network.encode_queries(self.query_ids[queries])

        def score(owners: Tensor, responses: Tensor) -> Tensor:
            if not len(responses):
                return torch.zeros(0, len(SCORERS), device=responses.device)
            return self.network(encoded, owners, self.response_ids[responses]).float().sigmoid()

        return score
