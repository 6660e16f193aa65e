"""The passage of a hit that shows best why it was found, and where its matches are."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import regex

from mlcl_plugins.text.analyser import Analyser

LENGTH = 240  # characters

_SEARCHED = 20_000  # characters from a text's start
_LEAD = 40  # characters before the first match
_FAINT = 0.05  # of the strongest match; a fainter one is not marked
_CACHED_RUNS = 10_000
# With the punctuation that may belong to a word, as in .NET, Wi-Fi, 2,000 and C++.
_RUN = regex.compile(
    r"(?:(?<![\w.])\.)?[\p{L}\p{N}]"
    r"(?:[\p{L}\p{M}\p{N}\p{Cf}]+|-(?=\w)|(?<=\d)[.,](?=\d))*(?:\+\+|#)?"
)
_TOKEN = regex.compile(r"\S+")
# Control characters would act on a terminal, and these overrides would turn the text around.
_BLANKS = regex.compile(r"[\s\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]+")


class Marked(NamedTuple):
    text: str
    matches: list[tuple[int, int]]  # from and up to, in characters


class _Match(NamedTuple):
    begin: int
    end: int
    term: str


def one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


class Highlighter:
    """Safe to share between threads."""

    def __init__(self, analyser: Analyser) -> None:
        self._analyser = analyser
        self._terms_in = functools.lru_cache(_CACHED_RUNS)(self._find_terms)

    def snip(self, text: str, strengths: Mapping[str, float]) -> Marked:
        """`strengths` says how much each term of the query matters."""
        text = one_line(text[:_SEARCHED])
        matches = list(self._matches(text, strengths))
        bar = _FAINT * max((strengths[match.term] for match in matches), default=0)
        matches = [match for match in matches if strengths[match.term] >= bar]
        begin, end = _window(text, _best_start(matches, strengths))
        opening, closing = "… " if begin else "", " …" if end < len(text) else ""
        shift = len(opening) - begin
        inside, free = [], begin
        for match in matches:
            if free <= match.begin < match.end <= end:
                inside.append((match.begin + shift, match.end + shift))
                free = match.end
        return Marked(opening + text[begin:end] + closing, inside)

    def _matches(self, text: str, strengths: Mapping[str, float]) -> Iterator[_Match]:
        for run in (_TOKEN if self._analyser.pretokenized else _RUN).finditer(text):
            for begin, end, term in self._terms_in(run[0][:LENGTH]):
                if term in strengths:
                    yield _Match(run.start() + begin, run.start() + end, term)

    def _find_terms(self, run: str) -> tuple[_Match, ...]:
        """A run is one word, or several if it has hyphens or its script has no blanks."""
        indexed = self._analyser.document_words(run)
        words = self._analyser.words(run) if len(indexed) > 1 else indexed
        whole = [word for word in indexed if len(words) == 1 or word not in words]
        found = [_Match(0, len(run), self._analyser.term(word)) for word in whole]
        end, lowered = 0, run.lower()
        for word in words if len(words) > 1 else ():
            # The analyser gives a verb's dictionary form, whose last letter the text may lack.
            for written in filter(None, (word, word[:-1])):
                if 0 <= (begin := lowered.find(written, end)) <= end + len(word) + 2:
                    end = begin + len(written)
                    found.append(_Match(begin, end, self._analyser.term(word)))
                    break
            else:
                end = min(end + 1, len(run))
        return tuple(found)


def _best_start(matches: list[_Match], strengths: Mapping[str, float]) -> int:
    """The first match of the passage whose distinct terms are strongest."""
    best, start, last = 0.0, 0, 0
    for first, match in enumerate(matches):
        while last < len(matches) and matches[last].end <= match.begin + LENGTH - _LEAD:
            last += 1
        terms = sorted({each.term for each in matches[first:last]})
        if (total := sum(strengths[term] for term in terms)) > best:
            best, start = total, match.begin
    return start


def _window(text: str, start: int) -> tuple[int, int]:
    """At most LENGTH characters around `start`, cut at blanks where there are any nearby."""
    begin = max(min(start - _LEAD, len(text) - LENGTH), 0)
    if begin and (blank := text.find(" ", begin - 1, start)) >= 0:
        begin = blank + 1
    end = begin + LENGTH
    if end < len(text) and (blank := text.rfind(" ", end - _LEAD, end + 1)) >= 0:
        end = blank
    return begin, min(end, len(text))
