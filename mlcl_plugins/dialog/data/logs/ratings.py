"""True or false, and thumbs up or down, as quality levels."""

import re

_UP = re.compile(r"true|(thumbs?[ _-]?)?up|👍.?")
_DOWN = re.compile(r"false|(thumbs?[ _-]?)?down|👎.?")


def level_of(verdict: str) -> str | None:
    word = verdict.casefold()
    return "L5" if _UP.fullmatch(word) else "L1" if _DOWN.fullmatch(word) else None


def quality_of(quality: str, label: str) -> str:
    """A `label` counts only as a verdict: a number there may as well be a class."""
    return (level_of(quality) or quality) if quality else (label and level_of(label)) or ""
