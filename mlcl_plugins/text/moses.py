"""Moses's rules for punctuation, with the letters of every script."""

import functools
from typing import Any

import regex

from mlcl_plugins.files.guest import as_guest

# What Moses sets apart. Its own list of letters lacks whole scripts, and it would cut a mark or
# a joiner from its letter, and an emoji into its parts.
_SYMBOL = regex.compile(r"(?![\p{Alphabetic}\p{Nd}\p{M}\p{Join_Control}\s.'`,-])(\X)")
_HANGUL = regex.compile(r"\p{Hangul}")


def tokenize(text: str, language: str) -> list[str]:
    return " ".join(_tokenizer(language).tokenize(text, escape=False)).split()


def detokenize(words: list[str], language: str) -> str:
    # In any other language, Moses would run Korean words together.
    language = "ko" if any(map(_HANGUL.match, words)) else language
    return _detokenizer(language).detokenize(words, unescape=False)


@functools.lru_cache(16)
def _tokenizer(language: str) -> Any:
    with as_guest():
        from sacremoses import MosesTokenizer

    tokenizer = MosesTokenizer(language)
    tokenizer.PAD_NOT_ISALNUM = _SYMBOL, r" \1 "
    # Moses leaves a full stop on its word before a lower-case one, which in chats is the rule.
    tokenizer.islower = lambda text: False
    # Its own test rebuilds the set of all letters at each call.
    tokenizer.isanyalpha = lambda text: any(map(str.isalpha, text))
    return tokenizer


@functools.lru_cache(16)
def _detokenizer(language: str) -> Any:
    with as_guest():
        from sacremoses import MosesDetokenizer

    return MosesDetokenizer(language)
