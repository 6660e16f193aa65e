"""Scores that need no labels: how much a response, and each word of it, tells of its query.

By Bayes' rule, what a word adds to the query's log-probability is what the query adds to the
word's. So a word's gain takes two forward passes, and not one for each word.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.dialog.data.turns import SYSTEM, USER, ChatPair, Context, Turn, alternating
from mlcl_plugins.dialog.generator.pretrained.codec import Example
from mlcl_plugins.dialog.generator.pretrained.network import ChatNetwork
from mlcl_plugins.dialog.weighting.rollout import chunks

LEAST_GAIN, MOST_GAIN = -4.0, 6.0  # in nats; these have the scores 0 and 1
_LEAST_NLL = 0.25  # in nats; a query that is left this certain has been given back
_TOKENS = 1536  # of contexts and responses, at a time


def queries_given_back(reverse: ChatNetwork, exchanges: Sequence[tuple[Turn, Turn]]) -> np.ndarray:
    """For each (query, answer), log(the query's NLL with no answer / its NLL after this one).

    Each fact that an answer leaves out stays a surprise to the `reverse` model, and so lowers this.
    """
    codec, probe = reverse.codec, alternating(["?"])
    queries = [codec.as_reverse_answer(query) for query, _ in exchanges]
    written = (codec.example(ChatPair(probe, a.content, extras=a.extras)) for _, a in exchanges)
    answers = [codec.context_ids(alternating([codec.text(example.answer)])) for example in written]
    nothing = [codec.context_ids(alternating([""]))] * len(queries)
    informed, blind = (
        np.array([nll.sum() for nll in _nll(reverse, sources, queries)]).clip(min=_LEAST_NLL)
        for sources in (answers, nothing)
    )
    return np.log(blind / informed)


def token_gains(network: ChatNetwork, examples: Sequence[Example]) -> list[np.ndarray]:
    """log p(y_t | y_<t, context) - log p(y_t | y_<t, an empty query), for each answer's tokens."""
    ids, answers = network.codec.context_ids, [example.answer for example in examples]
    informed = _nll(network, [ids(e.context, e.unshared) for e in examples], answers)
    blind = _nll(network, [ids(_emptied(e.context), e.unshared) for e in examples], answers)
    return [without - given for given, without in zip(informed, blind, strict=True)]


def word_gains(gains: np.ndarray, spans: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each word's sum over the tokens that end in it. `spans` and `ends` are as for `carried`."""
    in_text = spans[:, 0] >= 0
    words = np.searchsorted(ends[:-1], spans[in_text, 1])
    return np.bincount(words, gains[in_text], minlength=len(ends)).astype(np.float64)


def context_scores(
    gains: np.ndarray, words: Sequence[str], turns: Sequence[Sequence[str]]
) -> np.ndarray:
    """q_t in [0, 1] for the `words` of a response, and their mean for its end.

    A phrase of these `turns` scores lowest. Nothing gains from a context like the context's own
    words, and in small talk a generator that is rewarded for them becomes a parrot.
    """
    places = [place for place, word in enumerate(words) if _is_word(word)]
    said = [list(filter(_is_word, turn)) for turn in turns]
    phrases = set().union(*map(pairwise, said))
    gains = gains.clip(LEAST_GAIN, MOST_GAIN)
    gains[0] = min(gains[0], 0)  # any query makes an opening "yeah" likelier than an empty one does
    for first, second in pairwise(places):
        if (words[first], words[second]) in phrases:
            gains[[first, second]] = LEAST_GAIN
    scores = (gains - LEAST_GAIN) / (MOST_GAIN - LEAST_GAIN)
    return np.append(scores, scores.mean())


def _is_word(token: str) -> bool:
    return any(map(str.isalnum, token))


def _emptied(context: Context) -> Context:
    """A system turn stays, since it is no part of what was asked."""
    return *(turn for turn in context[:1] if turn.role == SYSTEM), Turn(USER, "")


@torch.no_grad()
def _nll(
    network: ChatNetwork, contexts: Sequence[list[int]], answers: Sequence[list[int]]
) -> list[np.ndarray]:
    """Sorted, so that neighbours share the most."""
    rows = list(zip(map(tuple, contexts), map(tuple, answers), strict=True))
    distinct, device = sorted(set(rows)), network.lm.device
    found: dict[tuple, np.ndarray] = {}
    for part in chunks(torch.tensor(list(_new_tokens(distinct))), _TOKENS):
        sides = zip(*distinct[part], strict=True)
        nll = network.nll(*(padded(Ragged.of(side), device=device) for side in sides))
        found.update(zip(distinct[part], nll.cpu().numpy(), strict=True))
    return [found[row][: len(row[1])] for row in rows]


def _new_tokens(rows: Sequence[tuple[tuple[int, ...], ...]]) -> Iterator[int]:
    """A context that goes on from the one before is read with it, as one sequence."""
    before: tuple[int, ...] = ()
    for context, answer in rows:
        goes_on = context != before and context[: len(before)] == before
        yield len(context) + len(answer) - (len(before) if goes_on else 0)
        before = context
