"""How much a response repeats, and what the metrics count as an echo and a loop.

Each caller splits its text into words. Cleaning also asks whether the repetition was called for.
The scores of stored calibrators depend on these measures, so they cannot change.
"""

import math
import re
from collections.abc import Hashable, Sequence
from itertools import pairwise

Words = Sequence[str]
Tokens = Sequence[Hashable]  # words, or the ids of a model's tokens

ECHO_SHARE = 0.5
_STUCK_KEYS = re.compile(r"([^\W\d]{1,8}?)\1{29}")
_LOOP_TAIL, _LONGEST_PHRASE = 48, 12


def copied_share(turn: Tokens, response: Tokens) -> float:
    """The share of the response's bigrams that the turn has too.

    A response of one word is a copy if the turn has that word and no other, so "tea" answers
    "tea or coffee". An empty response is none.
    """
    if len(response) < 2:
        return float(len(response) == 1 and set(turn) == set(response))
    said = set(pairwise(turn))
    return sum(bigram in said for bigram in pairwise(response)) / (len(response) - 1)


def borrowed_share(turn: Words, response: Words) -> float:
    """The share of the response's words that the turn has too, in any order."""
    said = set(turn)
    return sum(word in said for word in response) / max(len(response), 1)


def repeated_ngrams(words: Tokens, order: int) -> list[int]:
    """Where each n-gram starts that has occurred earlier."""
    first: dict[tuple[Hashable, ...], int] = {}
    ngrams = zip(*(words[offset:] for offset in range(order)), strict=False)
    return [start for start, ngram in enumerate(ngrams) if first.setdefault(ngram, start) < start]


def is_echo(query: Words, response: Words) -> bool:
    return copied_share(query, response) >= ECHO_SHARE


def has_stuck_keys(words: Words) -> bool:
    return any(len(word) >= 30 and _STUCK_KEYS.search(word) for word in words)


def is_loop(words: Words) -> bool:
    """Whether a text ends stuck on a phrase, or repeats half of itself or most of its end."""
    if has_stuck_keys(words):
        return True
    if any(_ends_stuck(words, period) for period in range(1, _LONGEST_PHRASE + 1)):
        return True
    order = min(max(len(words) // 10, 2), 12)  # long texts repeat short phrases for good reasons
    if len(words) >= 5 and _repeated_words(words, order) >= max(len(words) / 2, 4):
        return True
    return len(words) > _LOOP_TAIL and _repeated_words(words[-_LOOP_TAIL:], 6) >= 0.6 * _LOOP_TAIL


def without_punctuation(tokens: Words) -> list[str]:
    """The tokens that hold a letter or a digit. Text with none, such as an emoji, stays whole."""
    return [token for token in tokens if any(map(str.isalnum, token))] or list(tokens)


def _ends_stuck(words: Words, period: int) -> bool:
    """The last `period` words come at least three times in a row, and make ten words."""
    times, phrase = max(3, math.ceil(10 / period)), list(words[-period:])
    is_repeated = len(phrase) == period and list(words[-period * times :]) == phrase * times
    return is_repeated and not "".join(phrase).isdigit()


def _repeated_words(words: Words, order: int) -> int:
    """How many words lie in an n-gram that has occurred earlier."""
    return len({start + step for start in repeated_ngrams(words, order) for step in range(order)})
