"""Whether a log's answers copy from their context, as right answers to many tasks must.

In small talk a copied phrase is an echo. In a corrected sentence or a confirmed booking it is the
point. The log itself tells which holds.
"""

import re
from collections.abc import Sequence

from mlcl_plugins.dialog.data.turns import ChatPair, recent

_USUAL_SHARE = 0.015  # docs/results/fine-tuning.md has the shares of several logs
_EARLIER_TURNS = 3  # a longer context has many phrases by chance
_MOST_PAIRS = 10_000
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")  # or a Chinese or Japanese character
_CHARACTER = re.compile(r"[\u3040-\u9fff]")


def copying_is_usual(pairs: Sequence[ChatPair]) -> bool:
    return copied_share_of_log(pairs) >= _USUAL_SHARE


def copied_share_of_log(pairs: Sequence[ChatPair]) -> float:
    """The share of the answers' three-word phrases that the latest turns have too.

    An answer that only says its query again is no good answer, and does not count.
    """
    copied = total = 0
    for pair in pairs[:: len(pairs) // _MOST_PAIRS + 1]:
        if pair.response.strip() == pair.query.strip():
            continue
        turns = recent(pair.context, _EARLIER_TURNS)
        said = {phrase for turn in turns for phrase in _phrases(turn.content)}
        phrases = _phrases(pair.response)
        copied += sum(phrase in said for phrase in phrases)
        total += len(phrases)
    return copied / max(total, 1)


def _phrases(text: str) -> list[tuple[str, ...]]:
    """Six characters stand for three words, in a language without blanks."""
    words, size = _WORD.findall(text.casefold()), 6 if _CHARACTER.search(text) else 3
    return [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]
