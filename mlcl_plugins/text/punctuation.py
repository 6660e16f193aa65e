"""Punctuation that belongs to a word or a number. Java reads these patterns too, in an engine."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import regex

_LETTERS = r"[\p{L}\p{M}\p{N}]"
_CASED = r"[\p{Ll}\p{Lu}\p{M}\p{N}]"
_LEADING_DOT = r"(?<![^\s(\[\"'“„«])\.(?=[A-Za-z])"

PLAIN_WORD = rf"[\p{{L}}\p{{N}}]{_LETTERS}*"
# Also .NET, 2.5, C++ and C#.
WORD = (
    rf"(?:[\p{{L}}\p{{N}}]|{_LEADING_DOT}){_LETTERS}*"
    rf"(?:\.(?<=[0-9]\.)[0-9]{_LETTERS}*)*"
    rf"(?:\+\+(?!\p{{L}})|#(?<=(?<!{_LETTERS})[A-Za-z]#))?"
)
# Straight marks ask for the text as it is. The others are also a language's ordinary punctuation.
STRAIGHT_QUOTATION = regex.compile(r'(?<![0-9])"[^"\n]+"')  # 24" is a size
QUOTATION = regex.compile(rf"{STRAIGHT_QUOTATION.pattern}|[„“”][^„“”]+[“”]|«[^«»]+»|»[^«»]+«")


class Rewrite(NamedTuple):
    pattern: str
    replacement: str
    sign: str  # text without this character cannot match


# A document has such a word in two spellings, so that a query may have either.
SECOND_SPELLINGS = (
    Rewrite(rf"{_LEADING_DOT}(?=({_LETTERS}+))", r".\1 ", "."),  # .NET and NET
    Rewrite(r"(?<!\p{L})(\p{L}{2,}+)\+\+", r"\1 \1++", "+"),  # Notepad++ and Notepad; C++ is no C
    # Wi-Fi and WiFi, but not 1-2 and 12.
    Rewrite(
        rf"(?<!{_CASED}|[0-9]\.)({_CASED}++)-(?!(?<=[0-9]-)[0-9])(?=({_CASED}+))", r"\1 \1\2 ", "-"
    ),
)


@functools.lru_cache(16)
def number_rewrites(language: str) -> tuple[Rewrite, ...]:
    """From the language's way to write a number to 1234.5."""
    from babel import localedata, numbers

    locale = language if localedata.exists(language) else "en"
    own = numbers.get_group_symbol(locale).strip() or " "
    alone = r"(?<![0-9]|[0-9][.,])"
    address = r"(?!(?:[12][0-9][0-9]\.){3}[12][0-9][0-9])"  # such as 192.168.100.200
    rewrites = []
    for sign in dict.fromkeys([own, "'"]):
        thousands = rf"(?:[{sign}]([0-9]{{3}}))"
        number = rf"([1-9][0-9]{{0,2}}){thousands}{thousands}?{thousands}?"
        end = "(?![0-9])" if sign == " " else f"(?![{sign}]?[0-9])"
        rewrites.append(Rewrite(alone + address + number + end, r"\1\2\3\4", sign))
    if numbers.get_decimal_symbol(locale) == ",":  # and not in a list, as 1,2,3
        rewrites.append(Rewrite(rf"{alone}([0-9]+),([0-9]+)(?![.,]?[0-9])", r"\1.\2", ","))
    return tuple(rewrites)


def rewritten(text: str, rewrites: Iterable[Rewrite]) -> str:
    for pattern, replacement, sign in rewrites:
        if sign in text:
            text = _compiled(pattern).sub(replacement, text)
    return text


_compiled = functools.cache(regex.compile)
