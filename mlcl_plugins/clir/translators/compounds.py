"""Split a word into any number of known parts, as Hoch, Druck and Ventil of Hochdruckventil."""

import math
import re
from collections.abc import Callable

import regex

from mlcl_plugins.text.spellings import is_katakana

MAX_LETTERS = 80
PART_COST = 2.0  # so that fewer parts win

_LONGEST_PART = 25
_SHORT_COST = 2.0  # short strings are words by chance
_LINK_COST = 1.0  # for each letter of a link or an ending, as the s of Arbeitszeit
_LONGEST_LINK = 2
_IDEOGRAPHS = regex.compile(r"[\p{Han}\p{Hangul}]+")


def split_compound(word: str, confidence: Callable[[str], float]) -> list[str]:
    """The likeliest parts, or none. A single part is the word without an ending.

    Args:
        confidence: how well a string is known as a word; 0 if it is not.
    """
    if len(word) > MAX_LETTERS:
        return []
    if any(map(str.isdigit, word)):  # XK200 may be written XK-200
        pieces = re.findall(r"\d[\d.]*|\D+", word)
        return pieces if len(pieces) > 1 else []
    return best_split(word, confidence)[1]


def best_split(word: str, confidence: Callable[[str], float]) -> tuple[float, list[str]]:
    """The cost of the likeliest parts, which is infinite if there are none, and those parts."""
    shortest, comfortable, link = _limits(word)
    best: dict[int, tuple[float, list[str]]] = {0: (0.0, [])}  # by the number of letters covered
    for begin in range(len(word)):
        if begin not in best:
            continue
        so_far, parts = best[begin]
        for end in range(begin + shortest, min(begin + _LONGEST_PART, len(word)) + 1):
            part = word[begin:end]
            if part == word or not (known := confidence(part)):
                continue
            missing = max(comfortable - len(part), 0)
            cost = so_far + PART_COST + _SHORT_COST * missing - math.log(min(known, 1))
            for skipped in range(1 if missing else link + 1):
                total = cost + _LINK_COST * skipped
                if end + skipped not in best or total < best[end + skipped][0]:
                    best[end + skipped] = total, [*parts, part]
    cost, parts = best.get(len(word), (math.inf, []))
    # A foreign name falls into many scraps, and a compound into few and long parts.
    is_compound = cost <= PART_COST * (1 + 2 * len(word) / comfortable)
    return (cost, parts) if is_compound else (math.inf, [])


def _limits(word: str) -> tuple[int, int, int]:
    """The shortest part, the shortest that is seldom chance, and the longest link."""
    if _IDEOGRAPHS.fullmatch(word):
        return 1, 1, 0
    return (2, 3, 0) if is_katakana(word) else (2, 4, _LONGEST_LINK)
