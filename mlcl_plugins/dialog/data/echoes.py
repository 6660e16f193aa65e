"""Responses that repeat their query."""

from collections.abc import Hashable, Sequence
from itertools import pairwise


def is_echo(query: Sequence[Hashable], response: Sequence[Hashable]) -> bool:
    """Whether the query holds at least half of the response's bigrams. Both are words, or ids.

    A response of one word is an echo if the query has that word and no other, so "tea" answers
    "tea or coffee". An empty response is none.
    """
    if len(response) < 2:
        return len(response) == 1 and set(query) == set(response)
    asked = set(pairwise(query))
    repeated = sum(bigram in asked for bigram in pairwise(response))
    return 2 * repeated >= len(response) - 1


def without_punctuation(tokens: Sequence[str]) -> list[str]:
    """The tokens that hold a letter or a digit. Text with none, such as an emoji, stays whole."""
    return [token for token in tokens if any(map(str.isalnum, token))] or list(tokens)
