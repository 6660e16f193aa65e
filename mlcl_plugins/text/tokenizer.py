"""From raw text to a model's tokens and back: words by language, then optional subwords."""

import contextlib
import functools
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mlcl_plugins.text.chinese import segment_chinese

_UNSPACED_LANGUAGES = ("zh", "ja")
_HAN_OR_KANA = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_BLANK_BESIDE_NON_WORD = re.compile(r"(?<![A-Za-z0-9]) | (?![A-Za-z0-9])")
_CONTROL = re.compile("\x1b\\[[0-9;]*m|[\x00-\x1f\x7f-\x9f\u200b\ufeff]")


def guess_language(texts: Iterable[str]) -> str:
    """`zh` for text that is not written with blanks, and otherwise `en`."""
    sample = "".join(texts)
    return "zh" if len(_HAN_OR_KANA.findall(sample)) > 0.2 * sum(map(str.isalpha, sample)) else "en"


def is_unspaced(lang: str | None) -> bool:
    return (lang or "").lower()[:2] in _UNSPACED_LANGUAGES


def join_subwords(text: str) -> str:
    return re.sub(r"@@( |$)", "", text)


@dataclass(frozen=True)
class Tokenizer:
    """Its fields are plain values, which a checkpoint carries. No `lang` means tokenised text."""

    lang: str | None = None
    lowercase: bool = False
    bpe_codes: str | None = None

    def words(self, text: str) -> list[str]:
        if self.lang is None:
            return text.split()
        text = _CONTROL.sub(" ", text).replace("\u2019", "'")
        text = text.lower() if self.lowercase else text
        if is_unspaced(self.lang):
            return segment_chinese(text)
        return " ".join(self._moses[0].tokenize(text, escape=False)).split()

    def subwords(self, words: list[str]) -> list[str]:
        return self._bpe.segment_tokens(words) if self.bpe_codes else words

    def encode(self, text: str) -> str:
        return " ".join(self.subwords(self.words(text)))

    def decode(self, tokens: str) -> str:
        text = join_subwords(tokens)
        if self.lang is None:
            return text
        if is_unspaced(self.lang):
            return _BLANK_BESIDE_NON_WORD.sub("", text)
        return self._moses[1].detokenize(text.split(), unescape=False)

    @functools.cached_property
    def _moses(self) -> tuple[Any, Any]:
        from sacremoses import MosesDetokenizer, MosesTokenizer

        tokenizer = MosesTokenizer(self.lang)
        # Moses leaves a full stop on its word before a lower-case one, which in chats is the rule.
        tokenizer.islower = lambda text: False
        # Its own test rebuilds the set of all letters at each call.
        letters = frozenset(tokenizer.IsAlpha)
        tokenizer.isanyalpha = lambda text: not letters.isdisjoint(text)
        return tokenizer, MosesDetokenizer(self.lang)

    @functools.cached_property
    def _bpe(self) -> Any:
        from subword_nmt.apply_bpe import BPE

        return BPE(io.StringIO(self.bpe_codes))


def learn_bpe(word_counts: Counter[str], *, merges: int) -> tuple[str | None, int]:
    """Return subword-nmt's codes and the real number of merges, which small corpora cut short."""
    from subword_nmt import learn_bpe as learner

    if all(len(word) == 1 for word in word_counts):
        return None, 0
    vocabulary = io.StringIO("".join(f"{word} {count}\n" for word, count in word_counts.items()))
    codes = io.StringIO()
    with contextlib.redirect_stderr(io.StringIO()):
        learner.learn_bpe(vocabulary, codes, merges, is_dict=True)
    learned = codes.getvalue().count("\n") - 1  # the first line is a version
    return (codes.getvalue() if learned else None), learned
