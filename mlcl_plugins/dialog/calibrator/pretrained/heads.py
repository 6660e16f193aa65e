"""D^ns, D^pt and D^pair as linear heads on a frozen model's features."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mlcl_plugins.dialog.calibrator.network import SCORERS

SHARES = np.linspace(0, 1, 201)  # at which `Heads.sound` has its quantiles


class Heads(nn.Module):
    """They take their width from the features that they are fitted to, or from a checkpoint."""

    centre: Tensor  # (features,)
    scale: Tensor  # (features,)
    sound: Tensor  # quantiles of D^pt over sound pairs, each scored by heads that had not seen it

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(len(SCORERS), 0))
        self.bias = nn.Parameter(torch.zeros(len(SCORERS)))
        self.register_buffer("centre", torch.zeros(0))
        self.register_buffer("scale", torch.zeros(0))
        self.register_buffer("sound", torch.zeros(len(SHARES)))

    def forward(self, features: Tensor, credits: Tensor) -> Tensor:
        """(exchanges, scorers) logits of the scores, once each is multiplied by its credit."""
        scores = self.logits(features).float().sigmoid() * credits[:, None]
        return scores.logit(eps=1e-6)

    def logits(self, features: Tensor) -> Tensor:
        return F.linear((features - self.centre) * self.scale, self.weight, self.bias)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        for name in ("weight", "centre", "scale"):
            own = getattr(self, name)
            if not own.numel():
                own.data = own.new_zeros(state[prefix + name].shape)
        super()._load_from_state_dict(state, prefix, *rest)
