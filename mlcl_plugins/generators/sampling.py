"""Sampling whose scores stay the model's own log-probabilities, so that rerankers can use them."""

import torch
from fairseq.data import Dictionary
from fairseq.search import Search
from torch import Tensor

from mlcl_plugins.dialog.generator.sampling import draw, nucleus, padded_to_blocks


class Sampler(Search):
    """Each row of the beam is a sample of its own. The caller's random state is left alone."""

    def __init__(
        self, dictionary: Dictionary, *, temperature: float, top_p: float, seed: int
    ) -> None:
        super().__init__(dictionary)
        self._temperature, self._top_p = temperature, top_p
        self._random = torch.Generator().manual_seed(seed)

    def step(
        self, step: int, lprobs: Tensor, scores: Tensor, *unused: object
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's total score, new token and parent, as (queries, beam)."""
        queries, beam, _ = lprobs.shape
        logits = nucleus(lprobs.flatten(0, 1).float() / self._temperature, self._top_p)
        rows = torch.arange(len(logits), device=logits.device)
        uniform = torch.rand(len(rows), 2, generator=self._random).to(logits.device)
        drawn = draw(padded_to_blocks(logits).softmax(-1), rows, uniform).view(queries, beam)
        totals = lprobs.gather(2, drawn[:, :, None]).squeeze(2) + (scores[:, :, -1] if step else 0)
        return totals, drawn, (rows % beam).view(queries, beam)
