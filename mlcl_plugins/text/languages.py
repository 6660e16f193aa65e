"""Language codes, and the languages that their script gives away."""

import functools
from collections.abc import Iterable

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
KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")


@functools.lru_cache(256)
def language_code(tag: str) -> str:
    """The shortest code of a tag's language: `de` for deu, ger and de-AT. Other text stays."""
    import langcodes

    if not (parts := LANGUAGE_TAG.fullmatch(tag)):
        return tag
    code = langcodes.Language.get(parts[1]).prefer_macrolanguage().language or "und"
    return _TREATED_AS.get(code, code)


def guess_language(texts: Iterable[str]) -> str:
    """An East or Southeast Asian language if it has a fifth of the letters, and otherwise `en`."""
    sample = "".join(texts)
    counts = {code: len(regex.findall(script, sample)) for code, script in _SCRIPTS.items()}
    code = max(counts, key=counts.__getitem__)
    if counts[code] <= 0.2 * sum(map(str.isalpha, sample)):
        return "en"
    # Chinese chats borrow a kana now and then; Japanese has one in every few characters.
    return "ja" if code == "zh" and len(KANA.findall(sample)) > 0.1 * counts[code] else code
