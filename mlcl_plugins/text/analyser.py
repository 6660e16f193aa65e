"""Text to words, and words to index terms. The proxy and search share one analyser."""

import functools
import runpy
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import distribution
from typing import Any

import regex
import Stemmer

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text import version1
from mlcl_plugins.text.characters import fold, lower, spell_out, standardise
from mlcl_plugins.text.languages import LANGUAGE_TAG, UNSPACED, language_code
from mlcl_plugins.text.punctuation import (
    PLAIN_WORD,
    SECOND_SPELLINGS,
    STRAIGHT_QUOTATION,
    WORD,
    number_rewrites,
    rewritten,
)
from mlcl_plugins.text.segmenters import separate_korean_stems, separate_words
from mlcl_plugins.text.versions import NEWEST_ANALYSER, stored_version

_WORD, _PLAIN_WORD = regex.compile(WORD), regex.compile(PLAIN_WORD)
_SEPARATED_DIGITS = regex.compile(r"[0-9][., '][0-9]")
# コンピューター is also spelled コンピュータ. Short words keep the sign, as in Lucene.
_FINAL_LONG_VOWEL = regex.compile(r"(?<=^[\p{Katakana}ー]{3,})ー$")
_SENTENCE_END = regex.compile(
    f"{STRAIGHT_QUOTATION.pattern}(*SKIP)(*FAIL)|"  # never inside a quotation
    r"[\n\r]|(?<=\w{3}[.!?])\s+(?=\p{Lu})|(?<=[。！？])(?=\w)"
)
_MAY_END_SENTENCE = regex.compile(r"[\n\r.!?。！？]")
STOP_LISTS = {
    "da": "DANISH",
    "de": "GERMAN",
    "en": "EN",
    "es": "SPANISH",
    "fr": "FRENCH",
    "it": "ITALIAN",
    "nl": "DUTCH",
    "no": "NORWEGIAN",
    "pt": "PORTUGUESE",
    "ru": "RUSSIAN",
    "sv": "SWEDISH",
    "tr": "TURKISH",
}
# Lucene's English list has these nouns and negations, which people do search for.
_MEANINGFUL = {"en": {"it", "will", "no", "not"}}
_CACHED_STEMS = 20_000


@dataclass(frozen=True)
class Analyser:
    """Safe to share between threads."""

    language: str = "und"  # an ISO 639 code, which picks the Snowball stemmer or the segmenter
    pretokenized: bool = False  # split on blanks, and change nothing
    stopwords: Sequence[str] = ()
    version: int = NEWEST_ANALYSER

    def __post_init__(self) -> None:
        if not LANGUAGE_TAG.fullmatch(self.language):
            raise InputError(f"'{self.language}' is no language code. Give one such as de or zh.")
        shorten = version1.language_code if self.version == 1 else language_code
        object.__setattr__(self, "language", shorten(self.language))
        object.__setattr__(self, "stopwords", tuple(self.stopwords))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Analyser":
        """The analyser that stored these `settings`, in the version that it had."""
        return cls(**{**settings, "version": stored_version(settings, NEWEST_ANALYSER)})

    def settings(self) -> dict[str, Any]:
        return asdict(self) | {"stopwords": list(self.stopwords)}

    def with_usual_stopwords(self) -> "Analyser":
        """With the list that bm25s has for the language, less the words that name something."""
        if self.pretokenized or self.language not in STOP_LISTS:
            return self
        meaningful = _MEANINGFUL.get(self.language, ()) if self.version > 2 else ()
        return replace(self, stopwords=sorted(stop_list(self.language).difference(meaningful)))

    def in_version(self, version: int) -> "Analyser":
        """What the same options give in another text version."""
        other = replace(self, version=version)
        return other.with_usual_stopwords() if self == self.with_usual_stopwords() else other

    @property
    def is_known(self) -> bool:
        """Whether the language has a stemmer or a segmenter, or was left undetermined."""
        return self.language in ("und", "ko", *UNSPACED) or _stemmer(self.language) is not None

    @property
    def is_stemmed(self) -> bool:
        return not self.pretokenized and _stemmer(self.language) is not None

    def words(self, text: str) -> list[str]:
        """Lower-case words, and numbers as 1234.5. Japanese and Korean words are uninflected."""
        return self._words(text, second_spellings=False)

    def document_words(self, text: str) -> list[str]:
        """Its `words`, and among them second spellings, such as wifi for Wi-Fi."""
        return self._words(text, second_spellings=True)

    def standardised(self, text: str) -> str:
        return spell_out(text, self.language) if self.version > 2 else standardise(text)

    def _words(self, text: str, *, second_spellings: bool) -> list[str]:
        if self.pretokenized:
            return text.split()
        if text.isascii() and text.isalpha() and text.islower() and self.language not in UNSPACED:
            return [text]  # as most of a dictionary's translations are
        if self.version == 1:
            return version1.search_words(text, self.language)
        text = lower(self.standardised(text), self.language)
        if self.version > 2 and _SEPARATED_DIGITS.search(text):
            text = rewritten(text, number_rewrites(self.language))
        if self.version > 2 and second_spellings:
            text = rewritten(text, SECOND_SPELLINGS)
        if self.language == "ko":
            text = separate_korean_stems(text)
        word = _WORD if self.version > 2 else _PLAIN_WORD
        return word.findall(separate_words(text, self.language, base_forms=True))

    def term(self, word: str) -> str:
        """The stem of one of `words`; empty for a stop word."""
        word = self._folded(word)
        if word in self._stopped:
            return ""
        stem = None if self.pretokenized else _stemmer(self.language)
        return stem(word) if stem else word

    def terms(self, text: str) -> list[str]:
        return [term for term in map(self.term, self.words(text)) if term]

    def stems(self, words: list[str]) -> list[str]:
        """Quick for many words that will not come again. It neither folds nor stops them."""
        return Stemmer.Stemmer(self.language, 0).stemWords(words) if self.is_stemmed else words

    def _folded(self, word: str) -> str:
        if word.isascii() or self.pretokenized or self.version == 1:
            return word
        return _folded(word, self.language)

    @functools.cached_property
    def _stopped(self) -> frozenset[str]:
        words = (word for entry in self.stopwords for word in self.words(entry))
        return frozenset(map(self._folded, words))


def split_sentences(text: str) -> list[str]:
    """One line of text for each sentence; an empty text is one empty sentence."""
    if not _MAY_END_SENTENCE.search(text):
        return [" ".join(text.split())]
    sentences = (" ".join(piece.split()) for piece in _SENTENCE_END.split(text))
    return [sentence for sentence in sentences if sentence] or [""]


@functools.cache
def stop_list(language: str) -> frozenset[str]:
    """Empty for most languages. From one file, since importing bm25s loads numba and SciPy."""
    lists = runpy.run_path(str(distribution("bm25s").locate_file("bm25s/stopwords.py")))
    return frozenset(lists.get(f"STOPWORDS_{STOP_LISTS.get(language)}", ()))


@functools.lru_cache(_CACHED_STEMS)
def _folded(word: str, language: str) -> str:
    return _FINAL_LONG_VOWEL.sub("", fold(word, language))


@functools.lru_cache(16)
def _stemmer(language: str) -> Callable[[str], str] | None:
    try:
        snowball = Stemmer.Stemmer(language, 0)
    except KeyError:  # Snowball has no stemmer for this language
        return None
    lock = threading.Lock()  # a stemmer works in one buffer

    @functools.lru_cache(_CACHED_STEMS)
    def stem(word: str) -> str:
        with lock:
            return snowball.stemWord(word)

    return stem
