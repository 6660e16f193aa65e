"""Token scores without rollouts: how much likelier its context makes each word of a response.

Nothing gains from a context like the context's own words, and a generator that is rewarded for
them becomes a parrot. One borrowed word keeps to the topic, but a borrowed phrase scores lowest.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.dialog.data.turns import SYSTEM, USER, Context, Turn
from mlcl_plugins.dialog.generator.pretrained.codec import Example
from mlcl_plugins.dialog.generator.pretrained.network import ChatNetwork
from mlcl_plugins.dialog.weighting.rollout import chunks

LEAST_GAIN, MOST_GAIN = -4.0, 6.0  # in nats; these have the scores 0 and 1
_TOKENS = 1536  # of contexts and responses, at a time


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
    """q_t in [0, 1] for the `words` of a response to these `turns`, and their mean for its end."""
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
    device, rows = network.lm.device, list(zip(contexts, answers, strict=True))
    order = sorted(range(len(rows)), key=rows.__getitem__)
    found: dict[int, np.ndarray] = {}
    for part in chunks(torch.tensor([sum(map(len, rows[row])) for row in order]), _TOKENS):
        sides = zip(*(rows[row] for row in order[part]), strict=True)
        nll = network.nll(*(padded(Ragged.of(side), device=device) for side in sides))
        found.update(zip(order[part], nll.cpu().numpy(), strict=True))
    return [found[row][: len(answer)] for row, answer in enumerate(answers)]
