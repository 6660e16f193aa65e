"""The counterweight to pretrained models, to which nothing fits a context like its own words."""

import functools

import numpy as np
import regex

from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.dialog.data.repetition import (
    ECHO_SHARE,
    borrowed_share,
    copied_share,
    repeated_ngrams,
)
from mlcl_plugins.text.segmenters import UNSPACED_LETTER

# A letter of an unspaced script counts as a word, which needs neither a language nor a dictionary.
_WORD = regex.compile(rf"{UNSPACED_LETTER}|(?:(?!{UNSPACED_LETTER})\w)+")
_MOST_CHARACTERS = 4000
# By the share that is repeated; linear in between. People rate an echo low, but above nonsense.
_CEILINGS = {0.25: 1.0, ECHO_SHARE: 0.4, 1.0: 0.36}
_CEILING_OF_NOTHING = 0.03


def ceiling(exchange: Exchange) -> float:
    """The most that a pretrained calibrator gives a response: 1 for one that is all new."""
    if not exchange.response.strip():
        return _CEILING_OF_NOTHING
    return float(np.interp(repeated_share(exchange), list(_CEILINGS), list(_CEILINGS.values())))


def repeated_share(exchange: Exchange) -> float:
    """How much of the response repeats the query, an earlier turn or itself.

    Earlier turns, and words in another order, count only from where half is repeated.
    """
    words, query = words_of(exchange.response), words_of(exchange.query)
    shares = [copied_share(query, words)]
    if len(words) > 1:
        shares.append(len(repeated_ngrams(words, 2)) / (len(words) - 1) * 1.25)
    if len(words) > 2:
        earlier = [copied_share(words_of(turn), words) for turn in exchange.history]
        shares.append(2 * max([borrowed_share(query, words), *earlier]) - 1)
    return min(max(shares), 1.0)


@functools.lru_cache(16)  # a response is the next query
def words_of(text: str) -> list[str]:
    text = text[:_MOST_CHARACTERS].casefold()
    return _WORD.findall(text) or text.split()
