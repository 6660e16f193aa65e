"""Text to words, and words to index terms. The proxy and search share one analyser."""

import functools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import regex
import Stemmer

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.chinese import segment_chinese

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_UNSPACED = regex.compile(r"([\p{Han}\p{Hiragana}\p{Katakana}ー]+)")
_SENTENCE_END = regex.compile(r"[\n\r]|(?<=\w{3}[.!?])\s+(?=\p{Lu})|(?<=[。！？])(?=\w)")
_STOP_LISTS = {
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
_THREE_LETTERS = {
    **{"chi": "zh", "dan": "da", "deu": "de", "dut": "nl", "eng": "en", "fra": "fr", "fre": "fr"},
    **{"ger": "de", "ita": "it", "jpn": "ja", "nld": "nl", "nor": "no", "por": "pt", "rus": "ru"},
    **{"spa": "es", "swe": "sv", "tur": "tr", "zho": "zh"},
}
_LANGUAGE_CODE = regex.compile(r"([a-z]{2,3})([-_]\w+)*")


@dataclass(frozen=True)
class Analyser:
    language: str = "und"  # an ISO 639 code, which picks the Snowball stemmer or the segmenter
    pretokenized: bool = False  # split on blanks, and change nothing
    stopwords: Sequence[str] = ()

    def __post_init__(self) -> None:
        code = _LANGUAGE_CODE.fullmatch(self.language.lower())
        if not code:
            raise InputError(f"'{self.language}' is no language code. Give one such as de or zh.")
        object.__setattr__(self, "language", _THREE_LETTERS.get(code[1], code[1]))
        object.__setattr__(self, "stopwords", tuple(self.stopwords))

    def with_usual_stopwords(self) -> "Analyser":
        """With the list that bm25s has for the language. For English that is Lucene's."""
        if self.pretokenized or self.language not in _STOP_LISTS:
            return self
        from bm25s import stopwords

        listed = getattr(stopwords, f"STOPWORDS_{_STOP_LISTS[self.language]}")
        return Analyser(self.language, stopwords=sorted(listed))

    @property
    def is_known(self) -> bool:
        """Whether the language has a stemmer or a segmenter, or was left undetermined."""
        return self.language in ("und", "zh", "ja") or self._stemmer is not None

    def words(self, text: str) -> list[str]:
        """Lower-case surface words, without punctuation."""
        if self.pretokenized:
            return text.split()
        if text.isascii():
            return _WORD.findall(text.lower())
        text = unicodedata.normalize("NFKC", text).lower()
        if not _UNSPACED.search(text):
            return _WORD.findall(text)
        japanese = self.language == "ja" or (self.language != "zh" and _KANA.search(text))
        segment = _segment_japanese if japanese else segment_chinese
        return [
            word
            for place, piece in enumerate(_UNSPACED.split(text))
            for word in (segment(piece) if place % 2 else _WORD.findall(piece))
        ]

    def term(self, word: str) -> str:
        """The stem of one of `words`; empty for a stop word."""
        if word in self._stopped:
            return ""
        return self._stemmer.stemWord(word) if self._stemmer else word

    def terms(self, text: str) -> list[str]:
        return [term for term in map(self.term, self.words(text)) if term]

    def settings(self) -> dict[str, Any]:
        """Plain values from which `Analyser(**settings)` is this analyser again."""
        return {
            "language": self.language,
            "pretokenized": self.pretokenized,
            "stopwords": list(self.stopwords),
        }

    @functools.cached_property
    def _stopped(self) -> frozenset[str]:
        return frozenset(word for entry in self.stopwords for word in self.words(entry))

    @functools.cached_property
    def _stemmer(self) -> Any:
        try:
            return None if self.pretokenized else Stemmer.Stemmer(self.language, 200_000)
        except KeyError:  # Snowball has no stemmer for this language
            return None


def split_sentences(text: str) -> list[str]:
    """One line of text for each sentence; an empty text is one empty sentence."""
    sentences = (" ".join(piece.split()) for piece in _SENTENCE_END.split(text))
    return [sentence for sentence in sentences if sentence] or [""]


@functools.cache
def _japanese_segmenter() -> Any:
    from janome.tokenizer import Tokenizer

    return Tokenizer(wakati=True)


def _segment_japanese(text: str) -> list[str]:
    return list(_japanese_segmenter().tokenize(text))
