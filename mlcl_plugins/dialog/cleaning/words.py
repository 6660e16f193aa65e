"""The words of a text in any script, and the stock phrases that the rules look for."""

import functools
import re
import tomllib
import unicodedata
from importlib import resources

import regex

from mlcl_plugins.dialog.data.turns import ASSISTANT, SYSTEM, ChatPair
from mlcl_plugins.text.segmenters import UNSPACED_LETTER

Words = tuple[str, ...]

CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
LIST_MARKER = re.compile(r"^[ \t]*(?:\d+[-.)]|[-*•])(?:\s+|$)", re.MULTILINE)

_UNSPACED = regex.compile(f"({UNSPACED_LETTER})")
_SPACED_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|\p{Extended_Pictographic}")
_FOLDED_ASCII = re.sub(b"[^a-z0-9]", b" ", bytes(range(256)).lower())
_PHRASES = tomllib.loads((resources.files(__package__) / "phrases.toml").read_text("utf-8"))
_QUESTION = re.compile(r"(?:[?？؟吗]|[でま]すか)[^\w?？؟]*$")


@functools.lru_cache(64)  # each rule asks, and a turn recurs in the pairs after it
def words_of(text: str) -> Words:
    """Without case and punctuation. In a script without blanks, each letter is a word."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    if text.isascii():  # several times faster
        return tuple(text.encode().translate(_FOLDED_ASCII, b"'").decode().split())
    return tuple(_SPACED_WORD.findall(" ".join(_UNSPACED.split(text.replace("'", "")))))


@functools.lru_cache(64)
def plain(text: str) -> str:
    return " ".join(words_of(text))


def is_question(text: str) -> bool:
    return bool(_QUESTION.search(text))


def requests_of(pair: ChatPair) -> str:
    """All that the responder was told: the turns of the system, the user and tools."""
    return "\n".join(turn.content for turn in pair.context if turn.role != ASSISTANT)


def has_a(role: str, pair: ChatPair) -> bool:
    return any(turn.role == role for turn in pair.context)


def has_limits(pair: ChatPair) -> bool:
    """Whether a system prompt says that some things must not be answered."""
    return any(turn.role == SYSTEM and says("limits", turn.content) for turn in pair.context)


def says(kind: str, text: str) -> bool:
    return bool(phrases(kind).search(plain(text)))


def is_just(kind: str, text: str) -> bool:
    return bool(phrases(kind).fullmatch(plain(text)))


@functools.cache
def phrases(kind: str, language: str | None = None) -> re.Pattern[str]:
    """One kind of `phrases.toml` for `plain` text, by default in all its languages."""
    listed = _PHRASES[kind]
    pattern = listed.get(language, "(?!)") if language else "|".join(listed.values())
    pattern = _UNSPACED.sub(r"(?: ?\g<0> ?)", pattern)
    return re.compile(rf"\b(?:{pattern})\b")
