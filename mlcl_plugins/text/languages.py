"""Language codes, and which language a text is in."""

import functools
from collections.abc import Iterable

import pycld2
import regex

# Those written without blanks between words.
UNSPACED = {
    "zh": "Chinese",
    "ja": "Japanese",
    "th": "Thai",
    "lo": "Lao",
    "km": "Khmer",
    "my": "Burmese",
}
LANGUAGE_TAG = regex.compile(r"([a-z]{2,3})([-_]\w+)*", regex.IGNORECASE)

_TREATED_AS = {"nb": "no", "nn": "no", "yue": "zh"}
_SCRIPTS = {
    "zh": r"[\p{Han}\p{Hiragana}\p{Katakana}]",
    "ko": r"\p{Hangul}",
    "th": r"\p{Thai}",
    "lo": r"\p{Lao}",
    "km": r"\p{Khmer}",
    "my": r"\p{Myanmar}",
}
_MIXED_SCRIPTS = {"Jpan": "Hani Hira Kana", "Kore": "Hang Hani", "Hans": "Hani", "Hant": "Hani"}
_WITH_SEVERAL_SCRIPTS = {"az", "bs", "kk", "ku", "mn", "ms", "pa", "sr", "uz"}
KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_NOT_TEXT = regex.compile(r"[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]")  # CLD2 refuses these


@functools.lru_cache(256)
def language_code(tag: str) -> str:
    """The shortest code of a tag's language: `de` for deu, ger and de-AT. Other text stays."""
    import langcodes

    if not (parts := LANGUAGE_TAG.fullmatch(tag)):
        return tag
    code = langcodes.Language.get(parts[1]).prefer_macrolanguage().language or "und"
    return _TREATED_AS.get(code, code)


@functools.lru_cache(256)
def letter_pattern(language: str) -> regex.Pattern[str]:
    """Matches a letter of the language's script, or any letter if it has no single one."""
    import langcodes

    if language == "und" or language in _WITH_SEVERAL_SCRIPTS:
        return regex.compile(r"\p{L}")
    script = langcodes.Language.get(language).maximize().script or "Latn"
    codes = _MIXED_SCRIPTS.get(script, script).split()
    return regex.compile("|".join(rf"\p{{sc={code}}}" for code in codes))


def language_shares(text: str, *, expected: str | None = None) -> dict[str, float]:
    """Up to three languages, each with its share of the text, the largest first.

    There are none if the text is too short to tell. A close call goes to the `expected` one.
    """
    hints = {"hintLanguageHTTPHeaders": expected} if expected else {}
    plain = text if text.isprintable() else _NOT_TEXT.sub(" ", text)
    is_reliable, _, found = pycld2.detect(plain, isPlainText=True, **hints)
    known = [(code, percent) for _, code, percent, _ in found if code[:2] not in ("un", "xx")]
    shares: dict[str, float] = {}
    for code, percent in known if is_reliable else ():
        shares.setdefault(language_code(code), percent / 100)
    return shares


def detect_language(text: str, *, expected: str | None = None) -> str | None:
    """The language of most of the text, if that can be told."""
    return next(iter(language_shares(text, expected=expected)), None)


def guess_language(texts: Iterable[str]) -> str:
    """The language to tokenise by, or `en` in doubt.

    An East or Southeast Asian one needs only a fifth of the letters.
    """
    sample = " ".join(texts)
    counts = {code: len(regex.findall(script, sample)) for code, script in _SCRIPTS.items()}
    code = max(counts, key=counts.__getitem__)
    if counts[code] <= 0.2 * sum(map(str.isalpha, sample)):
        return detect_language(sample) or "en"
    # Chinese chats borrow a kana now and then; Japanese has one in every few characters.
    return "ja" if code == "zh" and len(KANA.findall(sample)) > 0.1 * counts[code] else code
