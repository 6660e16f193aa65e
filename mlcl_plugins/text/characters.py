"""Letter case, marks, digits and invisible characters.

`tidy` and `lower` keep the spelling, since a generator must write it again. `standardise` and
`fold` are for search, where spellings of one word should meet.
"""

import functools
import unicodedata
from typing import Any

import regex

_HAN = regex.compile(r"\p{Han}+")
# Terminal colours, control characters, and the zero-width space that marks words in Thai or Khmer.
_SEPARATORS = regex.compile(r"\x1b\[[0-9;]*m|[\p{Cc}\u200b]")
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]", regex.V1)
# Joiners and variation selectors shape Persian, the Indic scripts and emoji, but never Latin text.
_IDLE_INVISIBLE = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}--[\p{Join_Control}\p{Variation_Selector}]]"
    r"|(?<=^|[\s\p{Latin}\p{Cyrillic}\p{Greek}\p{Han}\p{P}])\p{Join_Control}+"
    r"|\u200c+(?![\p{L}\p{M}])",
    regex.V1,
)
# NFKC takes these Thai and Lao letters apart, and the segmenter's dictionaries have them whole.
_KEPT_WHOLE = {unicodedata.normalize("NFKC", letter): letter for letter in "ำຳໜໝ"}
_DOTLESS_I_LANGUAGES = ("tr", "az")
# Marks that writers mostly leave out: vowel points, the tatweel, the nukta and Cyrillic stress.
_OPTIONAL_MARKS = regex.compile(
    r"[\p{Mn}&&[\p{scx=Arabic}\p{Hebrew}]]|[\u0640\u093c]|(?<=\p{Cyrillic})[\u0300\u0301]", regex.V1
)
# Letters of the Arabic script that keyboards and habits exchange, as in Lucene's normalisers.
_ARABIC_VARIANTS = str.maketrans(
    {
        **dict.fromkeys("\u0622\u0623\u0625\u0671", "\N{ARABIC LETTER ALEF}"),
        **dict.fromkeys("\u0649\u06cc\u06d2", "\N{ARABIC LETTER YEH}"),
        **dict.fromkeys("\u0629\u06c0\u06c1", "\N{ARABIC LETTER HEH}"),
        "\N{ARABIC LETTER KEHEH}": "\N{ARABIC LETTER KAF}",
    }
)
_SYMBOL = regex.compile(r"\p{So}")
# Ligatures that NFKC leaves, and a hyphen that looks like the usual one.
_LOOKALIKES = str.maketrans({"œ": "oe", "Œ": "OE", "\N{HYPHEN}": "-"})
_AE = str.maketrans({"æ": "ae", "Æ": "AE"})
_AE_IS_A_LETTER = ("da", "no", "is", "fo")
_OTHER_DIGIT = regex.compile(r"[\p{Nd}--[0-9]]", regex.V1)


def tidy(text: str) -> str:
    """Composed (NFC), with one kind of apostrophe, and without characters that show nothing."""
    text = _SEPARATORS.sub(" ", text)
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _IDLE_INVISIBLE.sub("", text)).replace("\u2019", "'")


def lower(text: str, language: str) -> str:
    if language in _DOTLESS_I_LANGUAGES:
        text = text.replace("I", "ı")
    return text.replace("İ", "i").lower()  # Python alone would leave a second dot on the i


def standardise(text: str) -> str:
    """Without invisible characters, and with ligatures and wide forms made plain (NFKC)."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    for parts, letter in _KEPT_WHOLE.items():
        text = text.replace(parts, letter)
    return text


def spell_out(text: str, language: str) -> str:
    """Standardised, with œ as oe. The letters of a symbol, such as ™, stay apart from a word."""
    if text.isascii():
        return text
    text = standardise(_SYMBOL.sub(r" \g<0> ", text)).translate(_LOOKALIKES)
    return text if language in _AE_IS_A_LETTER else text.translate(_AE)


def fold(word: str, language: str) -> str:
    """One spelling for all the ways to write a standardised, lower-case word."""
    if word.isascii():
        return word
    word = _OPTIONAL_MARKS.sub("", word.casefold()).translate(_ARABIC_VARIANTS)
    if language == "ar" and word.endswith("\N{ARABIC LETTER HEH}"):
        word = word[:-1] + "\N{ARABIC LETTER TEH MARBUTA}"  # the form that its stemmer knows
    word = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], digit[0])), word)
    return word if language == "ja" else simplify_chinese(word)


def simplify_chinese(text: str) -> str:
    """In simplified characters, one for one."""
    return _HAN.sub(_simplified, text)


def _simplified(han: regex.Match[str]) -> str:
    simple = _opencc().convert(han[0])
    return simple if len(simple) == len(han[0]) else han[0]


@functools.cache
def _opencc() -> Any:
    import opencc

    return opencc.OpenCC("t2s")
