"""Keys under which the spellings of one word meet, within a script and across scripts."""

import re

import regex
from anyascii import anyascii

from mlcl_plugins.text.segmenters import japanese_readings

_KATAKANA = regex.compile(r"[\p{Katakana}ー]+")
_BY_SOUND = regex.compile(r"[[\p{L}\p{M}]--[\p{Latin}\p{Han}\p{Hiragana}]]+", regex.V1)
_KANA_VARIANTS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        *zip(("ヴァ", "ヴィ", "ヴェ", "ヴォ", "ヴ"), "バビベボブ", strict=True),
        ("ティ", "チ"),
        ("ディ|ヂ", "ジ"),
        ("ヅ", "ズ"),
        ("(?<=[エェケセテネヘメレゲゼデベペ])イ|(?<=[オォコソトノホモヨョロゴゾドボポ])ウ", ""),
        ("(?<=[イィキシチニヒミリギジビピ])ヤ", "ア"),
        ("[ーッ]", ""),
    )
]
_LARGE_VOWELS = str.maketrans("ァィゥェォ", "アイウエオ")
_AS_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゖ") + 1)}
_SYLLABLE = re.compile("(ッ?)(.)([ァィゥェォャュョ]?)")
_SAME_NAME = [
    (re.compile(pattern), plain)
    for pattern, plain in (("[^a-z0-9]", ""), ("o[ou]", "o"), ("uu", "u"), ("m(?=[bmp])", "n"))
]
_SAME_SOUND = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        ("ph|f", "h"),
        ("t(?=io)|t?ch|[ts]h|c(?=[eiy])", "s"),
        ("x", "ks"),
        ("kh|[cq]", "k"),
        ("d?g(?=[eiy])|[jz]", "s"),
        ("ts", "t"),
        ("v", "b"),
        ("r(?![aeiouyr])|re$", ""),
        ("l", "r"),
        ("m(?![aeiouy])", "n"),
        (r"(.)\1+", r"\1"),
    )
]
_SAME_LETTERS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        ("ph", "f"),
        ("c(?=[eiy])|t(?=io)|z", "s"),
        ("qu?|c", "k"),
        ("x", "ks"),
        ("y", "i"),
        (r"(?<=[kst])h|(.)(?=\1)", ""),
    )
]
_NO_VOWELS = str.maketrans("", "", "aeiou")
_COGNATE_START = 4  # letters that cognates have in common, vowels included


def is_katakana(word: str) -> bool:
    return bool(_KATAKANA.fullmatch(word))


def is_written_by_sound(word: str) -> bool:
    """Whether its script spells foreign words by ear, as katakana, Cyrillic and Hangul do."""
    return bool(_BY_SOUND.fullmatch(word))


def plain_katakana(text: str) -> str:
    """ヴァイオリン as バイオリン; インターフェイス and インタフェース alike. Other text stays."""

    def plain(run: regex.Match[str]) -> str:
        spelt = _apply(_KANA_VARIANTS, run[0]).translate(_LARGE_VOWELS)
        return spelt if len(spelt) > 2 else run[0]  # ビル is a building, and ビール is beer

    return text if text.isascii() else _KATAKANA.sub(plain, text)


def romanisations(text: str, language: str) -> list[str]:
    """How lower-case text may be written in Latin letters, the likeliest first, as `name_key`s."""
    if text.isascii() or language != "ja":
        return [name_key(text)]
    readings = [text] if is_katakana(text) else japanese_readings(text)
    kana = (reading.translate(_AS_KATAKANA) for reading in readings)
    return list(dict.fromkeys(name_key(_hepburn(each)) for each in kana if is_katakana(each)))


def name_key(word: str) -> str:
    """Kyōto, Kyouto and Kyoto alike; Shimbashi and Shinbashi too."""
    return _apply(_SAME_NAME, anyascii(word).lower())


def rough_sound(name: str) -> str:
    """A `name_key` without what borrowing changes: l and r are one letter, as are b and v."""
    return _apply(_SAME_SOUND, name)


def consonants(sound: str) -> str:
    """Those of a `rough_sound`, which compressor shares with コンプレッサー."""
    return re.sub("[aeiouyw]", "", sound)


def plain_letters(word: str) -> str:
    """Without what spelling changes between related languages: Prozess is process."""
    return _apply(_SAME_LETTERS, anyascii(word))


def cognate_key(letters: str) -> str:
    """Of `plain_letters`. Cognates differ most in their later vowels: vecteur and vector."""
    return letters[:_COGNATE_START] + letters[_COGNATE_START:].translate(_NO_VOWELS)


def _hepburn(katakana: str) -> str:
    def spell(syllable: re.Match[str]) -> str:
        doubled, large, small = syllable[1], anyascii(syllable[2]), anyascii(syllable[3])
        if small:  # キャ is kya, シャ sha, ファ fa and ウィ wi
            onset = large[:-1] or "w"
            large = onset + (small[-1] if onset in ("sh", "ch", "j") else small)
        return large[:1].replace("c", "t") + large if doubled else large

    return _SYLLABLE.sub(spell, katakana.replace("ー", "").replace("ヂ", "ジ").replace("ヅ", "ズ"))


def _apply(rules: list[tuple[re.Pattern[str], str]], text: str) -> str:
    for pattern, plain in rules:
        text = pattern.sub(plain, text)
    return text
