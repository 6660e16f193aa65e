"""`--no-repeat-ngram-size`. On a CPU, fairseq's own blocker compares padding, and bans nothing."""

import torch
from torch import Tensor, nn


class RepeatBlocker(nn.Module):
    """Stands in for a SequenceGenerator's `repeat_ngram_blocker`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(
        self, tokens: Tensor, log_probs: Tensor, batch: int, beam: int, step: int
    ) -> Tensor:
        """Ban, in (rows, vocabulary) `log_probs`, each word that would end an n-gram again."""
        if step < self.size:
            return log_probs
        written = tokens[:, 1 : step + 1]  # after the start symbol
        ngrams = written.unfold(1, self.size, 1)  # (rows, n-grams, size)
        context = written[:, None, step - self.size + 1 :]
        rows, places = (ngrams[:, :, :-1] == context).all(2).nonzero(as_tuple=True)
        blocked = log_probs.clone()
        blocked[rows, ngrams[rows, places, -1]] = -torch.inf
        no_word_left = blocked.isneginf().all(1, keepdim=True)  # as within --prefix-size
        return torch.where(no_word_left, log_probs, blocked)
