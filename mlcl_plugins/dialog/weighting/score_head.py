"""A small network that predicts q_t, so that only a sample of the corpus is rolled out.

It learns the rollouts' expected score, so it also averages away their sampling noise.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer
from mlcl_plugins.dialog.data.tokens import EOS, PAD
from mlcl_plugins.dialog.weighting.losses import is_word
from mlcl_plugins.dialog.weighting.rollout import score_by_length

_EPOCHS, _BATCH, _HIDDEN = 8, 256, 64


@torch.no_grad()
def word_features(scorer: FrozenScorer, queries: Tensor, responses: Tensor, *, mode: str) -> Tensor:
    """(words, features): the calibrator's view of each query, and of where its rollouts start."""
    owners, positions = is_word(responses).nonzero().T
    words = responses[owners, positions]
    if mode == "token":
        starts = F.pad(words[:, None], (0, 1), value=EOS)
    else:
        beyond = torch.arange(responses.size(1), device=words.device) - positions[:, None]
        starts = responses[owners].masked_fill(beyond > 1, PAD).masked_fill(beyond == 1, EOS)
    scores = score_by_length(scorer(queries), owners, starts)

    network = scorer.network
    query = scorer.encode(queries)
    ids = scorer.response_ids[words]
    meanings = network.meanings[ids]
    numbers = [
        network.rarity[ids],
        (meanings * query.gist[owners]).sum(1),
        (query.tokens[owners] == ids[:, None]).any(1),
        (queries != PAD).sum(1).log()[owners],
        (starts != PAD).sum(1).log(),
    ]
    parts = [scores, query.offsets[owners], query.joint[owners], query.gist[owners]]
    parts += [network.embed(ids), *(number[:, None] for number in numbers)]
    return torch.cat([part.float() for part in parts], dim=1)


class ScoreHead:
    """Fitted on creation, to `features` (words, f) and their rolled-out `scores` (words, k)."""

    def __init__(self, features: Tensor, scores: Tensor, *, seed: int) -> None:
        self._inputs, self._outputs = _Scale(features, floor=1e-3), _Scale(scores, floor=1e-6)
        inputs, targets = self._inputs.standardise(features), self._outputs.standardise(scores)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(seed)
            self._layers = nn.Sequential(
                nn.Linear(inputs.size(1), _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, targets.size(1))
            ).to(features.device)
            batches = [b for _ in range(_EPOCHS) for b in torch.randperm(len(inputs)).split(_BATCH)]
            optimizer = torch.optim.AdamW(self._layers.parameters(), lr=3e-3, weight_decay=0.3)
            decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(batches))
            for batch in batches:
                optimizer.zero_grad()
                F.mse_loss(self._layers(inputs[batch]), targets[batch]).backward()
                optimizer.step()
                decay.step()

    @torch.no_grad()
    def __call__(self, features: Tensor) -> Tensor:
        standard = self._layers(self._inputs.standardise(features))
        return self._outputs.restore(standard).clamp(0, 1)


class _Scale:
    """The mean and the deviation of each column."""

    def __init__(self, values: Tensor, *, floor: float) -> None:
        self._mean = values.mean(0)
        self._deviation = values.std(0, correction=0) + floor

    def standardise(self, values: Tensor) -> Tensor:
        return (values - self._mean) / self._deviation

    def restore(self, standard: Tensor) -> Tensor:
        return standard * self._deviation + self._mean
