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
from mlcl_plugins.text.characters import fold, lower, standardise
from mlcl_plugins.text.languages import LANGUAGE_TAG, UNSPACED, language_code
from mlcl_plugins.text.segmenters import separate_korean_stems, separate_words
from mlcl_plugins.text.versions import NEWEST, stored_version

_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*")
# コンピューター is also spelled コンピュータ. Short words keep the sign, as in Lucene.
_FINAL_LONG_VOWEL = regex.compile(r"(?<=^[\p{Katakana}ー]{3,})ー$")
_SENTENCE_END = regex.compile(r"[\n\r]|(?<=\w{3}[.!?])\s+(?=\p{Lu})|(?<=[。！？])(?=\w)")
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
_CACHED_STEMS = 20_000


@dataclass(frozen=True)
class Analyser:
    """Safe to share between threads."""

    language: str = "und"  # an ISO 639 code, which picks the Snowball stemmer or the segmenter
    pretokenized: bool = False  # split on blanks, and change nothing
    stopwords: Sequence[str] = ()
    version: int = NEWEST

    def __post_init__(self) -> None:
        if not LANGUAGE_TAG.fullmatch(self.language):
            raise InputError(f"'{self.language}' is no language code. Give one such as de or zh.")
        shorten = version1.language_code if self.version == 1 else language_code
        object.__setattr__(self, "language", shorten(self.language))
        object.__setattr__(self, "stopwords", tuple(self.stopwords))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Analyser":
        """The analyser that stored these `settings`, in the version that it had."""
        return cls(**{**settings, "version": stored_version(settings)})

    def settings(self) -> dict[str, Any]:
        return asdict(self) | {"stopwords": list(self.stopwords)}

    def with_usual_stopwords(self) -> "Analyser":
        """With the list that bm25s has for the language. For English that is Lucene's."""
        if self.pretokenized or self.language not in STOP_LISTS:
            return self
        listed = _stop_lists()[f"STOPWORDS_{STOP_LISTS[self.language]}"]
        return replace(self, stopwords=sorted(listed))

    @property
    def is_known(self) -> bool:
        """Whether the language has a stemmer or a segmenter, or was left undetermined."""
        return self.language in ("und", "ko", *UNSPACED) or _stemmer(self.language) is not None

    @property
    def is_stemmed(self) -> bool:
        return not self.pretokenized and _stemmer(self.language) is not None

    def words(self, text: str) -> list[str]:
        """Lower-case words without punctuation. Japanese and Korean ones are uninflected."""
        if self.pretokenized:
            return text.split()
        if self.version == 1:
            return version1.search_words(text, self.language)
        text = lower(standardise(text), self.language)
        if self.language == "ko":
            text = separate_korean_stems(text)
        return _WORD.findall(separate_words(text, self.language, base_forms=True))

    def term(self, word: str) -> str:
        """The stem of one of `words`; empty for a stop word."""
        word = self._folded(word)
        if word in self._stopped:
            return ""
        stem = None if self.pretokenized else _stemmer(self.language)
        return stem(word) if stem else word

    def terms(self, text: str) -> list[str]:
        return [term for term in map(self.term, self.words(text)) if term]

    def _folded(self, word: str) -> str:
        if word.isascii() or self.pretokenized or self.version == 1:
            return word
        return _FINAL_LONG_VOWEL.sub("", fold(word, self.language))

    @functools.cached_property
    def _stopped(self) -> frozenset[str]:
        words = (word for entry in self.stopwords for word in self.words(entry))
        return frozenset(map(self._folded, words))


def split_sentences(text: str) -> list[str]:
    """One line of text for each sentence; an empty text is one empty sentence."""
    sentences = (" ".join(piece.split()) for piece in _SENTENCE_END.split(text))
    return [sentence for sentence in sentences if sentence] or [""]


@functools.cache
def _stop_lists() -> dict[str, Any]:
    """From that one file, since importing bm25s loads numba and SciPy."""
    return runpy.run_path(str(distribution("bm25s").locate_file("bm25s/stopwords.py")))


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
