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
    query = network.encode_queries(scorer.query_ids[queries])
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
        self._inputs = features.mean(0), features.std(0, correction=0) + 1e-3
        self._outputs = scores.mean(0), scores.std(0, correction=0) + 1e-6
        inputs = (features - self._inputs[0]) / self._inputs[1]
        targets = (scores - self._outputs[0]) / self._outputs[1]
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
        standard = self._layers((features - self._inputs[0]) / self._inputs[1])
        return (standard * self._outputs[1] + self._outputs[0]).clamp(0, 1)
