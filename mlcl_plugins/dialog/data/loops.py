"""Responses that repeat themselves."""

import math
import re

_STUCK_KEYS = re.compile(r"([^\W\d]{1,8}?)\1{29}")
_LOOP_TAIL, _LONGEST_PHRASE = 48, 12


def loops(words: tuple[str, ...]) -> bool:
    """Whether a text ends stuck on a phrase, or repeats half of itself or most of its end."""
    if any(len(word) >= 30 and _STUCK_KEYS.search(word) for word in words):
        return True
    if any(_ends_stuck(words, period) for period in range(1, _LONGEST_PHRASE + 1)):
        return True
    span = min(max(len(words) // 10, 2), 12)  # long texts repeat short phrases for good reasons
    if len(words) >= 5 and _repeated(words, span) >= max(len(words) / 2, 4):
        return True
    return len(words) > _LOOP_TAIL and _repeated(words[-_LOOP_TAIL:], 6) >= 0.6 * _LOOP_TAIL


def _ends_stuck(words: tuple[str, ...], period: int) -> bool:
    """The last `period` words come at least three times in a row, and make ten words."""
    times, phrase = max(3, math.ceil(10 / period)), words[-period:]
    is_repeated = len(phrase) == period and words[-period * times :] == phrase * times
    return is_repeated and not "".join(phrase).isdigit()


def _repeated(words: tuple[str, ...], span: int) -> int:
    """How many words lie in a run of `span` that occurred earlier."""
    seen: set[tuple[str, ...]] = set()
    covered: set[int] = set()
    for start in range(len(words) - span + 1):
        run = words[start : start + span]
        if run in seen:
            covered.update(range(start, start + span))
        seen.add(run)
    return len(covered)
