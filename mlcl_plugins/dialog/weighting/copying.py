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
    """The share of the answers' phrases that the latest turns have too.

    An answer that only says its query again is no good answer, and does not count.
    """
    copied = total = 0
    for pair in pairs[:: len(pairs) // _MOST_PAIRS + 1]:
        if pair.response.strip() == pair.query.strip():
            continue
        phrases = _phrases(pair.response)
        turns = [_words(turn.content) for turn in recent(pair.context, _EARLIER_TURNS)]
        sizes = set(map(len, phrases))
        said = {run for words in turns for size in sizes for run in _runs(words, size)}
        copied += sum(phrase in said for phrase in phrases)
        total += len(phrases)
    return copied / max(total, 1)


def _phrases(answer: str) -> list[tuple[str, ...]]:
    """Its runs of three words, or all of a shorter answer such as a label; and its numbers.

    Six characters stand for three words, in a language without blanks.
    """
    words, size = _words(answer), 6 if _CHARACTER.search(answer) else 3
    numbers = [(word,) for word in words if word.isdigit() and len(words) > 1]
    return [*_runs(words, min(size, len(words))), *numbers] if words else []


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _runs(words: Sequence[str], size: int) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]
