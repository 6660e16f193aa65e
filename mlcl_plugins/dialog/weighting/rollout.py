"""Monte-Carlo rollouts (section 2.4): a score q_t for every token of a response."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from mlcl_plugins.dialog.data.tokens import EOS, PAD
from mlcl_plugins.dialog.weighting.losses import is_word

# Given queries (batch, source), a function from owners (n,) and responses (n, time) to (n, k).
Scorer = Callable[[Tensor], Callable[[Tensor, Tensor], Tensor]]
_SCORED_TOKENS = 4096


class Policy(Protocol):
    """A decoder over rows that all have the same length, and that stay ordered by query."""

    max_rows: int

    def start(self, queries: Tensor) -> None:
        """Begin one empty row for each query."""

    def advance(self, tokens: Tensor) -> None:
        """Append a token to each row."""

    def draw(self, rows: Tensor, uniform: Tensor) -> Tensor:
        """Sample a next token for each of the ascending `rows`, from (len(rows), 2) uniforms."""

    def keep(self, rows: Tensor) -> None:
        """Go on with these ascending rows, which may repeat."""


@dataclass(frozen=True, kw_only=True)
class Rollouts:
    """`token` starts a sample at y_t, as the paper says; `prefix` continues y_1..y_t."""

    mode: str
    samples: int
    max_length: int
    temperature: float = 1.0  # of a pretrained model


class Samples(NamedTuple):
    tokens: Tensor  # (samples, longest), each ending in EOS
    cells: Tensor  # (samples,) the place of y_t in the flattened responses


@torch.no_grad()
def token_scores(
    policy: Policy,
    scorer: Scorer,
    queries: Tensor,
    responses: Tensor,
    *,
    rollouts: Rollouts,
    generator: torch.Generator,
) -> Tensor:
    """Eq. 9 for each of the scorer's k outputs: (batch, time, k). Their mean is q_t (Eq. 8).

    The end of a sentence gets the sentence's mean, and padding 0.
    """
    parts = []
    for rows in chunks(is_word(responses).sum(1) * rollouts.samples, policy.max_rows):
        asked = queries[rows, : int((queries[rows] != PAD).sum(1).max())]
        samples = sample(policy, asked, responses[rows], rollouts=rollouts, generator=generator)
        scores = score_by_length(scorer(asked), samples.cells // responses.size(1), samples.tokens)
        sums = scores.new_zeros(responses[rows].numel(), scores.size(1))
        parts.append(sums.index_add_(0, samples.cells, scores) / rollouts.samples)
    return with_sentence_ends(torch.cat(parts).view(*responses.shape, -1), responses)


def with_sentence_ends(scores: Tensor, responses: Tensor) -> Tensor:
    words = is_word(responses)[:, :, None]
    means = (scores * words).sum(1, keepdim=True) / words.sum(1, keepdim=True).clamp(min=1)
    return torch.where(words, scores, means * (responses == EOS)[:, :, None])


def sample(
    policy: Policy,
    queries: Tensor,
    responses: Tensor,
    *,
    rollouts: Rollouts,
    generator: torch.Generator,
) -> Samples:
    """Roll out all positions and samples together.

    Some rows are trunks, which follow the gold response. After each of its words a trunk
    branches into samples, which share its state and its one softmax. Samples leave at EOS.
    """
    words = is_word(responses)
    gold = responses.flatten()
    if rollouts.mode == "token":
        cells = words.flatten().nonzero().squeeze(1)
        continues = torch.zeros_like(gold, dtype=torch.bool)
        longest = rollouts.max_length
    else:
        cells = words[:, 0].nonzero().squeeze(1) * responses.size(1)
        continues = F.pad(words[:, 1:], (0, 1)).flatten()
        longest = max(rollouts.max_length, int(words.sum(1).max()))
    if not len(cells):
        return Samples(responses[:0], cells)

    policy.start(queries)
    policy.advance(queries.new_full((len(queries),), EOS))
    policy.keep(cells // responses.size(1))
    tokens, trunks = gold[cells, None], torch.ones_like(cells, dtype=torch.bool)
    finished = []
    while len(cells):
        grows = trunks & continues[cells]
        children = torch.where(trunks, rollouts.samples, 1) + grows
        parents = torch.repeat_interleave(children)
        if tokens.size(1) < longest:
            policy.advance(tokens[:, -1])
            uniform = torch.rand(len(parents), 2, generator=generator, device=generator.device)
            drawn = policy.draw(parents, uniform.to(parents.device))
        else:
            drawn = torch.full_like(parents, EOS)
        trunks = torch.zeros_like(parents, dtype=torch.bool)
        trunks[(children.cumsum(0) - 1)[grows]] = True  # a growing trunk's last child is itself
        cells = cells[parents] + trunks
        drawn = torch.where(trunks, gold[cells], drawn)
        tokens = torch.cat([tokens[parents], drawn[:, None]], dim=1)

        ended = drawn == EOS
        padding = (0, longest + 1 - tokens.size(1))
        finished.append((F.pad(tokens[ended], padding, value=PAD), cells[ended]))
        tokens, cells, trunks = tokens[~ended], cells[~ended], trunks[~ended]
        if len(cells) and tokens.size(1) < longest:
            policy.keep(parents[~ended])
    return Samples(*(torch.cat(column) for column in zip(*finished, strict=True)))


def score_by_length(
    score: Callable[[Tensor, Tensor], Tensor], owners: Tensor, tokens: Tensor
) -> Tensor:
    """Score in small groups of like length, so that next to no padding is convolved."""
    if not len(tokens):
        return score(owners, tokens).float()
    lengths, order = (tokens != PAD).sum(1).sort(stable=True)
    budget = _SCORED_TOKENS if tokens.is_cpu else 64 * _SCORED_TOKENS
    scores = [
        score(owners[order[part]], tokens[order[part], : int(lengths[part].max())]).float()
        for part in chunks(lengths, budget)
    ]
    return torch.cat(scores)[order.argsort()]


def chunks(costs: Tensor, budget: int) -> Iterator[slice]:
    """Consecutive rows whose costs add up to about the budget."""
    chunk_of_row = (costs.cumsum(0) - costs) // budget
    _, counts = chunk_of_row.unique_consecutive(return_counts=True)
    start = 0
    for count in counts.tolist():
        yield slice(start, start + count)
        start += count
