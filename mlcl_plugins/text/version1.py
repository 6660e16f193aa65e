"""Text version 1. Stored models and indexes depend on every detail, so none of it may change."""

import functools
import re
import threading
import unicodedata
from typing import Any

import regex

from mlcl_plugins.files.guest import as_guest
from mlcl_plugins.text.segmenters import jieba_words

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_UNSPACED = regex.compile(r"([\p{Han}\p{Hiragana}\p{Katakana}ー]+)")
_THREE_LETTERS = {
    **{"chi": "zh", "dan": "da", "deu": "de", "dut": "nl", "eng": "en", "fra": "fr", "fre": "fr"},
    **{"ger": "de", "ita": "it", "jpn": "ja", "nld": "nl", "nor": "no", "por": "pt", "rus": "ru"},
    **{"spa": "es", "swe": "sv", "tur": "tr", "zho": "zh"},
}
_BLANK_BESIDE_NON_WORD = re.compile(r"(?<![A-Za-z0-9]) | (?![A-Za-z0-9])")
_CONTROL = re.compile("\x1b\\[[0-9;]*m|[\x00-\x1f\x7f-\x9f\u200b\ufeff]")
_JANOME_LOCK = threading.Lock()


def language_code(tag: str) -> str:
    code = re.split("[-_]", tag.lower())[0]
    return _THREE_LETTERS.get(code, code)


def search_words(text: str, language: str) -> list[str]:
    if text.isascii():
        return _WORD.findall(text.lower())
    text = unicodedata.normalize("NFKC", text).lower()
    if not _UNSPACED.search(text):
        return _WORD.findall(text)
    japanese = language == "ja" or (language != "zh" and _KANA.search(text))
    segment = _janome_words if japanese else jieba_words
    return [
        word
        for place, piece in enumerate(_UNSPACED.split(text))
        for word in (segment(piece) if place % 2 else _WORD.findall(piece))
    ]


def tokenize(text: str, lang: str, *, lowercase: bool) -> list[str]:
    text = _CONTROL.sub(" ", text).replace("\u2019", "'")
    text = text.lower() if lowercase else text
    if _is_unspaced(lang):
        return jieba_words(text)
    return " ".join(_moses(lang)[0].tokenize(text, escape=False)).split()


def detokenize(text: str, lang: str) -> str:
    if _is_unspaced(lang):
        return _BLANK_BESIDE_NON_WORD.sub("", text)
    return _moses(lang)[1].detokenize(text.split(), unescape=False)


def _is_unspaced(lang: str) -> bool:
    return lang.lower()[:2] in ("zh", "ja")


@functools.lru_cache(16)
def _moses(lang: str) -> tuple[Any, Any]:
    with as_guest():
        from sacremoses import MosesDetokenizer, MosesTokenizer

    tokenizer = MosesTokenizer(lang)
    tokenizer.islower = lambda text: False
    letters = frozenset(tokenizer.IsAlpha)
    tokenizer.isanyalpha = lambda text: not letters.isdisjoint(text)
    return tokenizer, MosesDetokenizer(lang)


@functools.cache
def _janome() -> Any:
    from janome.tokenizer import Tokenizer

    return Tokenizer(wakati=True)


def _janome_words(text: str) -> list[str]:
    with _JANOME_LOCK:
        return list(_janome().tokenize(text))
