"""The words of a text in any script, and the stock phrases that the rules look for."""

import functools
import re
import tomllib
import unicodedata
from importlib import resources

import regex

from mlcl_plugins.dialog.data.turns import ASSISTANT, ChatPair
from mlcl_plugins.text.segmenters import UNSPACED_LETTER

Words = tuple[str, ...]

CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
LIST_MARKER = re.compile(r"^\s*(?:\d+[.)]|[-*•])(?:\s+|$)", re.MULTILINE)

_UNSPACED = regex.compile(f"({UNSPACED_LETTER})")
_SPACED_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|\p{Extended_Pictographic}")
_ASCII_WORD = re.compile("[a-z0-9]+")
_QUESTION = re.compile(r"[?？؟]\W*$")


@functools.lru_cache(64)  # each rule asks, and a turn recurs in the pairs after it
def words_of(text: str) -> Words:
    """Without case and punctuation. In a script without blanks, each letter is a word."""
    if text.isascii():
        return tuple(_ASCII_WORD.findall(text.lower().replace("'", "")))
    text = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    return tuple(_SPACED_WORD.findall(" ".join(_UNSPACED.split(text))))


def is_question(text: str) -> bool:
    return bool(_QUESTION.search(text))


def requests_of(pair: ChatPair) -> str:
    """All that the responder was told: the turns of the system, the user and tools."""
    return "\n".join(turn.content for turn in pair.context if turn.role != ASSISTANT)


def says(kind: str, text: str) -> bool:
    return bool(phrases(kind).search(" ".join(words_of(text))))


def is_just(kind: str, text: str) -> bool:
    return bool(phrases(kind).fullmatch(" ".join(words_of(text))))


@functools.cache
def phrases(kind: str) -> re.Pattern[str]:
    """One kind of `phrases.toml` in all its languages, for words that are joined by blanks."""
    listed = tomllib.loads((resources.files(__package__) / "phrases.toml").read_text("utf-8"))
    pattern = "|".join(listed[kind].values())
    pattern = _UNSPACED.sub(r"(?: ?\g<0> ?)", pattern)
    return re.compile(rf"\b(?:{pattern})\b")
