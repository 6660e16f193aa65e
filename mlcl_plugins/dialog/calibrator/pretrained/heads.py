"""D^ns, D^pt and D^pair as linear heads on a frozen model's features."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mlcl_plugins.dialog.calibrator.network import SCORERS

SHARES = np.linspace(0, 1, 201)  # at which `Heads.sound` has its quantiles
_FITTED_BUFFERS = ("centre", "scale", "insult")


class Heads(nn.Module):
    """They take their width from the features that they are fitted to, or from a checkpoint."""

    centre: Tensor  # (features,)
    scale: Tensor  # (features,)
    insult: Tensor  # (features + 1,) weights and bias of the log-odds of an insult
    sound: Tensor  # quantiles of D^pt over sound pairs, each scored by heads that had not seen it

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(len(SCORERS), 0))
        self.bias = nn.Parameter(torch.zeros(len(SCORERS)))
        for name in _FITTED_BUFFERS:
            self.register_buffer(name, torch.zeros(0))
        self.register_buffer("sound", torch.zeros(len(SHARES)))

    def forward(self, features: Tensor, ceilings: Tensor) -> Tensor:
        """(exchanges, scorers) logits of the scores, less the cost of repeats and insults."""
        scores = self.logits(features).float().sigmoid() * self.civility(features)[:, None]
        return scores.minimum(ceilings[:, None]).logit(eps=1e-6)

    def civility(self, features: Tensor) -> Tensor:
        """A factor, since in a sum a good fit would make up for an insult."""
        odds = (features - self.centre) * self.scale @ self.insult[:-1] + self.insult[-1]
        return (-odds.float()).sigmoid()

    def logits(self, features: Tensor) -> Tensor:
        return F.linear((features - self.centre) * self.scale, self.weight, self.bias)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        for name in ("weight", *_FITTED_BUFFERS):
            own = getattr(self, name)
            if not own.numel():
                own.data = own.new_zeros(state[prefix + name].shape)
        super()._load_from_state_dict(state, prefix, *rest)
