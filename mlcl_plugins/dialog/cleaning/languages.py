"""Answers in another language than was used or asked for, or than a judge knows."""

import functools
import re
from collections import Counter
from collections.abc import Collection

from mlcl_plugins.dialog.cleaning.words import (
    CODE,
    is_question,
    phrases,
    plain,
    requests_of,
    says,
    words_of,
)
from mlcl_plugins.dialog.data.repetition import borrowed_share
from mlcl_plugins.dialog.data.turns import SYSTEM, ChatPair
from mlcl_plugins.text.languages import detect_language, language_shares

_CODE_LINE = re.compile(r"^(?:\t|  ).*|^.*(?:[{}=;<>_\\]|\w\().*|https?://\S*", re.MULTILINE)
_CLAUSE_END = re.compile(r"[.!?:;\n]")
_FEWEST_WORDS = 5
_QUOTES = re.compile("[\"“„«「]|(?<!\\w)'")


def prose_of(text: str) -> str:
    """Without code and links, which read as English."""
    return _CODE_LINE.sub("", CODE.sub("", text))


def foreign_language(pair: ChatPair, known: Collection[str], met: Counter[str]) -> str | None:
    """The language of the query or the answer, if it is not a known one. `met` counts them all.

    Turns that are too short to tell are in the language of the log so far, or `und`, undetermined.
    """
    usual, texts = max(met, key=met.__getitem__, default=min(known)), (pair.query, pair.response)
    found = [code for text in texts if (code := detect_language(prose_of(text), expected=usual))]
    is_plain = all(letter.isascii() for letter in "".join(texts) if letter.isalpha())
    found = found or [usual if is_plain or usual not in known else "und"]
    language = next((code for code in found if code not in known), found[0])
    met[language] += 1
    return None if language in known else language


def is_in_another_language(pair: ChatPair) -> bool:
    if len(words_of(pair.response)) < _FEWEST_WORDS or not (
        written := detect_language(pair.response)
    ):
        return False
    if ordered := _ordered_language(pair):
        names_it = _names(ordered, pair.response, written) or _QUOTES.search(pair.response)
        if names_it or _explains_a_translation(pair, written):
            return False
        return _is_written_in(written, pair.response, not_in=ordered)
    if any(
        written in language_shares(turn.content, expected=written) for turn in pair.context[::-1]
    ):
        return False
    if pair.response in (requests := requests_of(pair)):  # it quotes them
        return False
    used = detect_language(prose_of(requests)) or detect_language(requests, expected="en")
    if _plain_words(requests) < (2 if used == "en" else 3):  # names mislead the detector
        return False
    if not used or says("translating", requests) or _names(written, requests, used):
        return False
    return _is_written_in(written, pair.response, not_in=used)


def _explains_a_translation(pair: ChatPair, language: str) -> bool:
    """Whether it says something new about one, in the user's language."""
    is_new = borrowed_share(words_of(pair.query), words_of(pair.response)) < 0.5
    is_the_users = language in language_shares(pair.query, expected=language)
    return is_new and is_the_users and says("wording", pair.query)


def may_be_translated(pair: ChatPair) -> bool:
    """Whether the answer is about as long as the query, and a question only if that is one."""
    lengths = [len(plain(text)) + 1 for text in (pair.query, pair.response)]
    is_as_long = max(lengths) < 2 * min(lengths)
    return is_as_long and is_question(pair.query) == is_question(pair.response)


def _is_written_in(language: str, text: str, *, not_in: str) -> bool:
    """Even if close calls go to the other one. A list of names or titles is in no language."""
    prose = prose_of(text)
    if _plain_words(prose) < max(2, 0.3 * len(words_of(prose))):
        return False
    return language != not_in and language_shares(prose, expected=not_in).get(language, 0) > 0.8


def _plain_words(text: str) -> int:
    """How many of its words do not start with a capital."""
    return len(words_of(text)) - sum(word[0].isupper() for word in text.split())


def _ordered_language(pair: ChatPair) -> str | None:
    """The one that the query, or else the system prompt, says to answer in."""
    system = [turn.content for turn in pair.context[:1] if turn.role == SYSTEM]
    for text in (pair.query, *system):
        for clause in map(plain, _CLAUSE_END.split(text)) if says("answer_in", text) else ():
            order = phrases("answer_in").search(clause)
            if not order or says("asking", clause[: order.start()]):
                continue
            around = clause[max(order.start() - 8, 0) : order.end() + 24]
            names = _language_names(detect_language(text) or "en") | _language_names("en")
            named = {code for name, code in names.items() if f" {name}" in f" {around}"}
            if len(named) == 1:
                return named.pop()
    return None


def _names(language: str, text: str, its_language: str) -> bool:
    """Whether the text names the language, in any inflection."""
    joined = f" {plain(text)}"
    names = (_language_names(code).items() for code in (its_language, language, "en"))
    stems = (
        name[: max(len(name) - 2, 5)] for each in names for name, code in each if code == language
    )
    return any(f" {stem}" in joined for stem in stems)


@functools.lru_cache(16)
def _language_names(written_in: str) -> dict[str, str]:
    """Each language's code by its name, from the Unicode CLDR."""
    from babel import Locale, localedata

    names = Locale(written_in).languages if localedata.exists(written_in) else {}
    return {plain(name): code for code, name in names.items() if len(code) == 2}
