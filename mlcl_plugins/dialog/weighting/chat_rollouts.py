"""Rollouts from a pretrained model. They start at DATA's words, which its tokens need not match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import EOS, PAD, UNK, Ragged
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.dialog.generator.pretrained.network import ChatNetwork
from mlcl_plugins.dialog.generator.sampling import draw_from_logits
from mlcl_plugins.dialog.weighting.losses import is_word
from mlcl_plugins.dialog.weighting.rollout import (
    Rollouts,
    Scorer,
    chunks,
    score_by_length,
    with_sentence_ends,
)
from mlcl_plugins.dialog.weighting.spans import word_ends
from mlcl_plugins.text.tokenizer import Tokenizer

# Samples grow together, up to so many, with so many tokens, and so many logits for one step.
_SAMPLES, _TOKENS, _LOGITS = 768, 2**17, 2**26


class WordEncoder(NamedTuple):
    """How the calibrator is handed a sample's text."""

    tokenizer: Tokenizer
    ids: dict[str, int]

    def split(self, text: str) -> list[str]:
        return self.tokenizer.encode(" ".join(text.split())).split()

    def encode(self, text: str) -> list[int]:
        return [*(self.ids.get(word, UNK) for word in self.split(text)), EOS]


@torch.no_grad()
def word_scores(
    network: ChatNetwork,
    scorer: Scorer,
    pairs: Sequence[ChatPair],
    queries: Tensor,
    responses: Tensor,
    *,
    words: WordEncoder,
    rollouts: Rollouts,
    generator: torch.Generator,
) -> Tensor:
    """As `rollout.token_scores`. `queries` and `responses` are the `pairs` in DATA's words."""
    codec, device, present = network.codec, responses.device, is_word(responses)
    starts = Ragged.of(
        codec.ids(codec.opening + start)[:-1]
        for pair, count in zip(pairs, present.sum(1).tolist(), strict=True)
        for start in _starts(pair.answer.text, words, rollouts.mode)[:count]
    )
    contexts = padded(Ragged.of(codec.context_ids(pair.context) for pair in pairs), device=device)
    owners, drawn = present.nonzero()[:, 0], []
    costs = torch.full((len(starts),), rollouts.samples)
    for part in chunks(costs, samples_at_once(network, contexts.size(1), rollouts)):
        begun = padded(starts, np.arange(part.start, part.stop), device=device)
        drawn += sample_after(network, contexts[owners[part]], begun, rollouts, generator).tolist()

    texts = (codec.text(ids).removeprefix(codec.opening) for ids in drawn)
    samples = padded(Ragged.of(map(words.encode, texts)), device=device)
    scores = score_by_length(scorer(queries), owners.repeat_interleave(rollouts.samples), samples)
    table = scores.new_zeros(*responses.shape, scores.size(1))
    table[present] = scores.unflatten(0, (len(starts), rollouts.samples)).mean(1)
    return with_sentence_ends(table, responses)


def samples_at_once(network: ChatNetwork, context_length: int, rollouts: Rollouts) -> int:
    longest = context_length + rollouts.max_length
    return min(_SAMPLES, _TOKENS // longest, _LOGITS // network.codec.size)


@torch.no_grad()
def sample_after(
    network: ChatNetwork,
    contexts: Tensor,
    starts: Tensor,
    rollouts: Rollouts,
    generator: torch.Generator,
) -> Tensor:
    """(rows * samples, time): answers that begin with each row's start, and end without EOS.

    Neighbouring rows share what they begin with, and a sample leaves the batch at its end.
    """
    starts = starts[:, : network.codec.limit - 1]
    rows, logits = network.begin(contexts, starts)
    parents = torch.arange(len(starts), device=starts.device).repeat_interleave(rollouts.samples)
    samples = F.pad(starts, (0, rollouts.max_length), value=PAD)[parents]
    lengths = (samples != PAD).sum(1)
    live = torch.arange(len(samples), device=starts.device)
    while len(live):
        uniform = torch.rand(len(live), 2, generator=generator, device=generator.device)
        drawn = draw_from_logits(logits / rollouts.temperature, parents, uniform.to(live.device))
        grows = (drawn != EOS) & (lengths[live] < rollouts.max_length)
        live, drawn = live[grows], drawn[grows]
        samples[live, lengths[live]] = drawn
        lengths[live] += 1
        if len(live):
            rows.keep(parents[grows])
            logits = network.advance(rows, drawn)
            parents = torch.arange(len(live), device=live.device)
    return samples


def _starts(response: str, words: WordEncoder, mode: str) -> list[str]:
    """For each word, the text with which its rollouts begin."""
    ends = word_ends(response, words.split(response)).tolist()
    if mode == "prefix":
        return [response[:end] for end in ends]
    return [response[start:end].strip() for start, end in zip([0, *ends], ends, strict=False)]
