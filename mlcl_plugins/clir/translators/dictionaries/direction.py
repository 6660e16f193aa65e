"""Tell whether a dictionary goes from the queries' language to the documents', or the other way."""

import itertools
import re
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

import babel
import regex

from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.dictionaries import Entry, read_dictionary
from mlcl_plugins.files.errors import InputError, excerpt, note
from mlcl_plugins.text.analyser import STOP_LISTS, Analyser
from mlcl_plugins.text.function_words import function_words
from mlcl_plugins.text.languages import language_code, letter_pattern

_SAMPLE_ENTRIES = 20_000
_FREEDICT_NAME = re.compile(r"(?:freedict-)?([a-z]{3})-([a-z]{3})\.(?:dict|tei)\b")
_MISNAMED = {"rom": "ro"}  # Debian's eng-rom is Romanian
_LEAST_SHARE_IN_SCRIPT = 0.2
_LEAST_FUNCTION_WORDS = 15  # that give a language away


def oriented_entries(path: Path, query_lang: str, index: Index) -> Iterator[Entry]:
    """A dictionary's entries, with their sources in the queries' language."""
    entries = read_dictionary(path, _headings(query_lang, index.analyser.language))
    sample = list(itertools.islice(entries, _SAMPLE_ENTRIES))
    entries = itertools.chain(sample, entries)
    if not _is_reversed(path, sample, query_lang, index):
        return entries
    note(f"{path} translates from the documents' language, so it is read the other way round.")
    return (Entry(target, source, weight) for source, target, weight in entries)


def _headings(query_lang: str, doc_lang: str) -> dict[str, str]:
    """A table's columns may be named after their languages: `de`, `German` or `Deutsch`."""
    if query_lang == doc_lang:
        return {}
    locales = map(babel.Locale, filter(babel.localedata.exists, ("en", query_lang, doc_lang)))
    return {
        name.casefold(): column
        for locale in locales
        for column, code in (("source", query_lang), ("target", doc_lang))
        for name in (code, locale.languages.get(code, code))
    }


def _is_reversed(path: Path, sample: list[Entry], query_lang: str, index: Index) -> bool:
    wanted = query_lang, index.analyser.language
    sides = _words(entry.source for entry in sample), _words(entry.target for entry in sample)
    if name := _FREEDICT_NAME.match(path.name):
        named = [_MISNAMED.get(code) or language_code(code) for code in name.groups()]
        fitting = [[language in ("und", code) for language in wanted] for code in named]
    elif index.analyser.pretokenized:
        fitting = [[True, True], [True, True]]
    else:
        fitting = [[_may_be(words, language) for language in wanted] for words in sides]
    forward, backward = fitting[0][0] and fitting[1][1], fitting[0][1] and fitting[1][0]
    if not (forward or backward):
        entry = sample[len(sample) // 2]
        raise InputError(
            f"{path} is no dictionary between {wanted[0]} and {wanted[1]}: it translates "
            f"{excerpt(entry.source)} as {excerpt(entry.target)}. Give one for these languages, "
            "or correct --query-lang and --doc-lang."
        )
    if forward and backward:  # the documents tell which side is theirs
        sources, targets = (set(map(index.analyser.term, words)) for words in sides)
        in_sources = sum(term in index.terms for term in sources - targets)
        in_targets = sum(term in index.terms for term in targets - sources)
        return in_sources > max(2 * in_targets, 1)
    return backward


def _words(texts: Iterable[str]) -> set[str]:
    return set(regex.findall(r"[\p{L}\p{M}]+", " ".join(set(texts)).lower()))


def _may_be(words: Set[str], language: str) -> bool:
    """False if the words have another script, or another language's function words."""
    if language == "und" or not words:
        return True
    in_script = sum(map(bool, map(letter_pattern(language).search, words)))
    if in_script < _LEAST_SHARE_IN_SCRIPT * len(words):
        return False
    if language not in STOP_LISTS:
        return True
    own = function_words(Analyser(language))
    for other in (function_words(Analyser(code)) for code in STOP_LISTS):
        found, found_own = len(words & (other - own)), len(words & (own - other))
        if found >= _LEAST_FUNCTION_WORDS and found / len(other) > 3 * found_own / len(own):
            return False
    return True
