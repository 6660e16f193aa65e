"""From raw text to a model's tokens and back: words by language, then optional subwords."""

import contextlib
import functools
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import regex

from mlcl_plugins.files.errors import warn
from mlcl_plugins.text import moses, version1
from mlcl_plugins.text.characters import lower, tidy
from mlcl_plugins.text.languages import UNSPACED, guess_language, language_code
from mlcl_plugins.text.segmenters import UNSPACED_LETTER, chinese_words, separate_words
from mlcl_plugins.text.versions import NEWEST_TOKENIZER, stored_version

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\p{Join_Control}]*")
_SPACED_LETTER = rf"(?!{UNSPACED_LETTER})[\p{{L}}\p{{M}}\p{{Nd}}]"
_BLANK_BESIDE_UNSPACED = regex.compile(rf"(?<!{_SPACED_LETTER}) | (?!{_SPACED_LETTER})")
_BLANK_WITHIN_UNSPACED = regex.compile(rf"(?<={UNSPACED_LETTER}) (?={UNSPACED_LETTER})")
_CACHED_WORDS = 200_000


def join_subwords(text: str) -> str:
    return re.sub(r"@@( |$)", "", text)


@dataclass(frozen=True)
class Tokenizer:
    """Safe to share between threads. No `lang` means tokenised text."""

    lang: str | None = None
    lowercase: bool = False
    bpe_codes: str | None = None
    version: int = NEWEST_TOKENIZER

    @classmethod
    def for_texts(cls, sample: Iterable[str], lang: str | None, *, lowercase: bool) -> "Tokenizer":
        """A new tokeniser. Without `lang`, the sample decides."""
        guessed = guess_language(sample)
        if lang and guessed in UNSPACED and language_code(lang) != guessed:
            warn(f"the text looks {UNSPACED[guessed]}, and --lang is {lang}. Give {guessed}.")
        return cls(lang or guessed, lowercase)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Tokenizer":
        """The tokeniser that stored these `settings`, in the version that it had."""
        return cls(**{**settings, "version": stored_version(settings, NEWEST_TOKENIZER)})

    def settings(self) -> dict[str, Any]:
        """Plain values, which a checkpoint can carry."""
        return asdict(self)

    def words(self, text: str) -> list[str]:
        if self.lang is None:
            return text.split()
        if self.version == 1:
            return version1.tokenize(text, self.lang, lowercase=self.lowercase)
        language, text = language_code(self.lang), tidy(text)
        text = lower(text, language) if self.lowercase else text
        if language == "zh":
            return chinese_words(text)
        return moses.tokenize(separate_words(text, language), language)

    def is_word(self, token: str) -> bool:
        """Whether a token is made of letters, and not of digits or punctuation."""
        return token.isalpha() or (self.version > 1 and _WORD.fullmatch(token) is not None)

    def subwords(self, words: list[str]) -> list[str]:
        if not self.bpe_codes:
            return words
        if len(self._bpe.cache) > _CACHED_WORDS:
            self._bpe.cache = {}  # a new one, since another thread may be reading the old
        return self._bpe.segment_tokens(words)

    def encode(self, text: str) -> str:
        return " ".join(self.subwords(self.words(text)))

    def decode(self, tokens: str) -> str:
        text = join_subwords(tokens)
        if self.lang is None:
            return text
        if self.version == 1:
            return version1.detokenize(text, self.lang)
        language = language_code(self.lang)
        if language in UNSPACED:
            return _BLANK_BESIDE_UNSPACED.sub("", text)
        return _BLANK_WITHIN_UNSPACED.sub("", moses.detokenize(text.split(), language))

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
