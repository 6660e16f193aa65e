"""The ways to cut a sentence into what a mixture can translate: words, their parts and phrases."""

import functools
import math
from typing import NamedTuple

from mlcl_plugins.clir.translators.compounds import split_compound
from mlcl_plugins.clir.translators.headwords import MAX_PHRASE_WORDS
from mlcl_plugins.clir.translators.mixture.choices import Choice, Interpolator
from mlcl_plugins.clir.translators.mixture.stored import Mixture

_CACHED_SPANS = 30_000
_SURE = 0.8  # a word whose sources weigh this much together is not split


class Segmentation(NamedTuple):
    """One way to read a span: whole, or as the parts of a compound."""

    log_odds: float  # against the other ways through the same words
    choices: tuple[Choice, ...]


class Span(NamedTuple):
    begin: int
    end: int
    words: tuple[str, ...]
    cuts: tuple[Segmentation, ...]


class SpanFinder:
    """Safe to share between threads, with caches of a fixed size."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture, self._interpolator = mixture, Interpolator(mixture)
        self.cuts = functools.lru_cache(_CACHED_SPANS)(self._cuts)
        self._listed = functools.lru_cache(_CACHED_SPANS)(self._cuts_without_encoder)
        self._part = functools.lru_cache(_CACHED_SPANS)(self._choice_of_part)

    def spans(self, sentence: str) -> list[Span]:
        """Every word and every known phrase, in the order of their ends."""
        headwords = self._mixture.headwords
        words = tuple(headwords.analyser.words(sentence))
        self._encode_ahead(words)
        is_content = [word not in headwords.function_words for word in words]
        return [
            Span(begin, end, words[begin:end], cuts)
            for end in range(1, len(words) + 1)
            for begin in reversed(range(max(end - MAX_PHRASE_WORDS, 0), end))
            if end - begin == 1 or (is_content[begin] and is_content[end - 1])
            if (cuts := self.cuts(words[begin:end]))
        ]

    def untranslated(self, sentence: str) -> list[str]:
        """The words, function words aside, that lead to no word of the documents."""
        spans = self.spans(sentence)
        found = {
            place
            for span in spans
            if any(o.documents for cut in span.cuts for c in cut.choices for o in c.options)
            for place in range(span.begin, span.end)
        }
        lost = (span.words[0] for span in spans if len(span.words) == 1 and span.begin not in found)
        return [word for word in lost if word not in self._mixture.headwords.function_words]

    def needs_encoder(self, word: str) -> bool:
        """Whether nothing else knows the word, whole or in parts."""
        return not any(choice.weight for cut in self._listed((word,)) for choice in cut.choices)

    def is_for_encoder(self, word: str) -> bool:
        is_content = word.isalpha() and word not in self._mixture.headwords.function_words
        return bool(self._mixture.neighbours) and is_content and self.needs_encoder(word)

    def _encode_ahead(self, words: tuple[str, ...]) -> None:
        if neighbours := self._mixture.neighbours:
            unknown = filter(self.is_for_encoder, words)
            neighbours.encode_ahead(self._mixture.headwords.form((word,)) for word in unknown)

    def _cuts(self, words: tuple[str, ...]) -> tuple[Segmentation, ...]:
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
        parts = split_compound(
            word, lambda part: choice.weight if (choice := self._part(part)) else 0
        )
        return tuple(self._part(part) or self._interpolator.choice((part,)) for part in parts)

    def _choice_of_part(self, part: str) -> Choice | None:
        headwords = self._mixture.headwords
        is_listed = self._mixture.has_entry(headwords.analyser.term(part))
        if part in headwords.function_words or not is_listed:
            return None
        return self._interpolator.choice((part,))
