"""The ways to cut a sentence into what a mixture can translate: words, their parts and phrases."""

import enum
import functools
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from mlcl_plugins.clir.translators.compounds import split_compound
from mlcl_plugins.clir.translators.headwords import MAX_PHRASE_WORDS
from mlcl_plugins.clir.translators.mixture.choices import Choice, Interpolator
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.text.analyser import stop_list
from mlcl_plugins.text.punctuation import QUOTATION

_CACHED_SPANS = 30_000
_SURE = 0.8  # a word whose sources weigh this much together is not split
_FOREIGN_ODDS = 0.5  # of the documents' language, for a word that may be in either
_DOUBT = 0.5  # that a guessed part means nothing, against its likeliest translation


class Reading(enum.IntEnum):
    """What the words around a word say of it."""

    USUAL = enum.auto()
    MEANT = enum.auto()  # a function word, with no other word to serve
    EITHER = enum.auto()  # it may be in the documents' language
    VERBATIM = enum.auto()  # it is in their language, or quoted


class Segmentation(NamedTuple):
    """One way to read a span: whole, or as the parts of a compound."""

    log_odds: float  # against the other ways through the same words
    choices: tuple[Choice, ...]


class Span(NamedTuple):
    begin: int
    end: int
    words: tuple[str, ...]
    reading: Reading
    cuts: tuple[Segmentation, ...]


class SpanFinder:
    """Safe to share between threads, with caches of a fixed size."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture, self._interpolator = mixture, Interpolator(mixture)
        self.cuts = functools.lru_cache(_CACHED_SPANS)(self._cuts)
        self._listed = functools.lru_cache(_CACHED_SPANS)(self._cuts_without_encoder)
        self._part = functools.lru_cache(_CACHED_SPANS)(self._choice_of_part)
        self._run_readings = functools.lru_cache(_CACHED_SPANS)(self._read_run)
        self.is_in_documents = functools.lru_cache(_CACHED_SPANS)(self._documents_have)

    def spans(self, sentence: str) -> list[Span]:
        """Every word and every known phrase, in the order of their ends."""
        headwords = self._mixture.headwords
        words, readings = self._read(sentence)
        is_free = [reading is not Reading.VERBATIM for reading in readings]
        self._encode_ahead(itertools.compress(words, is_free))
        is_content = [word not in headwords.function_words for word in words]
        return [
            Span(begin, end, words[begin:end], reading, cuts)
            for end in range(1, len(words) + 1)
            for begin in reversed(range(max(end - MAX_PHRASE_WORDS, 0), end))
            if end - begin == 1
            or (is_content[begin] and is_content[end - 1] and all(is_free[begin:end]))
            for reading in [readings[begin] if end - begin == 1 else Reading.USUAL]
            if (cuts := self.cuts(words[begin:end], reading))
        ]

    def untranslated(self, sentence: str) -> list[str]:
        """The words that lead to no word of the documents, either language's stop words aside."""
        spans = self.spans(sentence)
        found = {
            place
            for span in spans
            if any(o.documents for cut in span.cuts for c in cut.choices for o in c.options)
            or (span.reading is Reading.VERBATIM and self.is_in_documents(span.words[0]))
            for place in range(span.begin, span.end)
        }
        lost = (span.words[0] for span in spans if len(span.words) == 1 and span.begin not in found)
        return [word for word in lost if word not in self._mixture.headwords.function_words]

    def needs_encoder(self, word: str) -> bool:
        """Whether nothing else knows the word, whole or in parts."""
        choices = (choice for cut in self._listed((word,)) for choice in cut.choices)
        return not any(choice.weight and not choice.is_cognate for choice in choices)

    def is_for_encoder(self, word: str) -> bool:
        is_content = word.isalpha() and word not in self._mixture.headwords.function_words
        return bool(self._mixture.neighbours) and is_content and self.needs_encoder(word)

    def knows(self, word: str) -> bool:
        """Whether the documents or a source have the word whole, or it is a function word."""
        choices = self._listed((word,))[0].choices
        is_whole = all(choice.source == word and choice.weight for choice in choices)
        return (is_whole and not self.has_cognate(word)) or self.is_in_documents(word)

    def has_cognate(self, word: str) -> bool:
        """Whether only its spelling leads to a word of the documents."""
        return any(choice.is_cognate for choice in self._listed((word,))[0].choices)

    def documents(self, part: str) -> int:
        """How many of them have the commonest of its likelier translations."""
        options = choice.options[:3] if (choice := self._part(part)) else ()
        return max((option.documents for option in options), default=0)

    def part_weight(self, part: str) -> float:
        return choice.weight if (choice := self._part(part)) else 0

    def _documents_have(self, word: str) -> bool:
        """They are taken to have their stop words."""
        terms = self._mixture.target.terms(word)
        return all(map(self._mixture.vocabulary.documents, terms))

    def _is_unlisted(self, word: str) -> bool:
        is_own = word in self._mixture.headwords.function_words or word in self._mixture.forms(word)
        return word.isalpha() and not is_own

    def _read(self, sentence: str) -> tuple[tuple[str, ...], list[Reading]]:
        analyser = self._mixture.headwords.analyser
        if analyser.pretokenized:
            return tuple(sentence.split()), [Reading.USUAL] * len(sentence.split())
        # A dot belongs to a word only where the documents have it so.
        words = [
            word if word[0] != "." or self.is_in_documents(word) else word[1:]
            for word in analyser.words(sentence)
        ]
        readings = []
        for are_in_documents, group in itertools.groupby(words, self.is_in_documents):
            run = tuple(group)
            if are_in_documents:
                readings += self._run_readings(run, len(run) == len(words))
            else:
                readings += [Reading.USUAL] * len(run)
        if words and self._mixture.headwords.function_words.issuperset(words):
            readings[-1] = Reading.MEANT
        for quotation in QUOTATION.finditer(sentence):
            begin, end = (len(analyser.words(sentence[:at])) for at in quotation.span())
            if quotation[0][0] == '"' or all(map(self.is_in_documents, words[begin:end])):
                readings[begin:end] = [Reading.VERBATIM] * len(words[begin:end])
        return tuple(words), readings

    def _read_run(self, run: tuple[str, ...], is_whole: bool) -> list[Reading]:
        """Of neighbouring words that the documents all have.

        One that no source lists may be a mere name, as in "Adidas Rock". With a function word of
        the documents' language beside it, as in "not found", the run is in that language.
        """
        own = self._mixture.headwords.function_words
        their = stop_list(self._mixture.target.language) - own
        signs = [word for word in run if word in their or self._is_unlisted(word)]
        if len(signs) > 1 and not their.isdisjoint(signs):
            return [Reading.VERBATIM if is_whole or w not in own else Reading.USUAL for w in run]
        findable = set(filter(self._mixture.target.term, run)) - own if signs else ()
        return [Reading.EITHER if word in findable else Reading.USUAL for word in run]

    def _encode_ahead(self, words: Iterable[str]) -> None:
        if neighbours := self._mixture.neighbours:
            unknown = filter(self.is_for_encoder, words)
            neighbours.encode_ahead(self._mixture.headwords.form((word,)) for word in unknown)

    def _cuts(self, words: tuple[str, ...], reading: Reading) -> tuple[Segmentation, ...]:
        if reading is Reading.MEANT and (meant := self._interpolator.choice(words)).weight:
            return (Segmentation(0.0, (meant,)),)
        if reading in (Reading.VERBATIM, Reading.EITHER):
            kept = (self._interpolator.verbatim(words[0]),)
            if reading is Reading.VERBATIM:
                return (Segmentation(0.0, kept),)
            return Segmentation(math.log(_FOREIGN_ODDS), kept), *self._listed(words)
        if len(words) == 1 and self.is_for_encoder(words[0]):
            return (Segmentation(0.0, (self._interpolator.choice(words, encode=True),)),)
        return self._listed(words)

    def _cuts_without_encoder(self, words: tuple[str, ...]) -> tuple[Segmentation, ...]:
        blend = self._mixture.blend
        if len(words) > 1:
            phrase = self._interpolator.choice(words)
            return (
                (Segmentation(math.log(blend.phrase * phrase.weight), (phrase,)),)
                if phrase.weight
                else ()
            )
        (word,) = words
        if word in self._mixture.headwords.function_words:
            return (Segmentation(0.0, ()),)
        whole = self._interpolator.choice(words)
        if parts := self._parts(word) if whole.weight < _SURE else ():
            if not whole.weight:
                return (Segmentation(0.0, parts),)
            share = whole.weight / (whole.weight + blend.parts)
            return Segmentation(math.log(share), (whole,)), Segmentation(math.log(1 - share), parts)
        return (Segmentation(0.0, (whole,)),)

    def _parts(self, word: str) -> tuple[Choice, ...]:
        if self._mixture.headwords.analyser.pretokenized:
            return ()
        parts, term = split_compound(word, self.part_weight), self._mixture.headwords.analyser.term
        if list(map(term, parts)) == [term(word)]:  # Reife has the entries that Reifen has
            return ()
        choices = (self._part(part) or self._interpolator.choice((part,)) for part in parts)
        return tuple(map(_doubted, choices) if word.isalpha() else choices)

    def _choice_of_part(self, part: str) -> Choice | None:
        headwords = self._mixture.headwords
        is_listed = self._mixture.has_entry(headwords.analyser.term(part))
        if part in headwords.function_words or not is_listed:
            return None
        return self._interpolator.choice((part,))


def _doubted(choice: Choice) -> Choice:
    """A Mannschaft is no man's shaft. The likeliest translation stays likelier than none."""
    doubt = _DOUBT * choice.options[0].probability
    options = [
        option._replace(probability=(option.probability + doubt * (not option.words)) / (1 + doubt))
        for option in choice.options
    ]
    return choice._replace(options=options)
