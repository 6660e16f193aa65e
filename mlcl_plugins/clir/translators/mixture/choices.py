"""The translations that a mixture offers for a word or a phrase, each with dense features.

p(e|f) = Σ_s λ_s(f) · p_s(e|f) / Σ_s λ_s(f), over the sources s that know f.
"""

import functools
import math
from collections import defaultdict
from typing import NamedTuple

from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.text.spellings import is_katakana, is_written_by_sound, romanisations

SOURCES = ("Parallel", "Dictionary", "Encoder", "Copy", "Name", "Sound", "Cognate")

_CACHED_TARGETS = 50_000
_UNSEEN = 0.1  # documents, for a word that none has
_NEGLIGIBLE = 0.004
_JOINED = 0.5  # the weight of wifi for Wi-Fi
_LEAST_SPELT_LIKENESS = 0.8
_SHORTEST_NAME, _LONGEST_NAME = 3, 40


class Option(NamedTuple):
    words: tuple[str, ...]  # in the documents' language; none if the source is dropped
    probability: float
    shares: dict[str, float]  # of the probability, by source
    documents: int  # that have its rarest word


class Choice(NamedTuple):
    source: str  # the query's words, with blanks between them
    options: list[Option]  # the likeliest first
    weight: float  # of all the sources together; 0 if none knows the words
    is_cognate: bool = False  # nothing knows it, but a word of the documents is spelt much alike


class _Target(NamedTuple):
    words: tuple[str, ...]  # without stop words
    terms: tuple[str, ...]
    documents: int
    use: float


class _SourceDistribution(NamedTuple):
    weight: float
    scores: dict[str, float]  # by target, in proportion to p_s(e|f)


_UNKNOWN = _SourceDistribution(0.0, {})


class Interpolator:
    """Safe to share between threads."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture, self._blend = mixture, mixture.blend
        self._target = functools.lru_cache(_CACHED_TARGETS)(self._analyse_target)

    def choice(self, words: tuple[str, ...], *, encode: bool = False) -> Choice:
        """With `encode`, the encoder is asked about words whose neighbours are not stored."""
        headwords = self._mixture.headwords
        key, form = headwords.key(words), headwords.form(words)
        by_source = {
            "Parallel": self._parallel(key, words),
            "Dictionary": self._dictionary(key, form),
            "Encoder": self._encoder(key, form, encode),
            "Copy": self._copy(words),
            "Name": self._name(form),
        }
        if len(words) == 1 or is_katakana(form):
            by_source["Sound"] = self._sound(form)
        if len(words) > 1 or any(by_source[name].weight for name in by_source if name != "Encoder"):
            return self._blended(" ".join(words), by_source)
        by_source["Cognate"] = self._cognate(form)
        is_cognate = bool(by_source["Cognate"].weight) and not by_source["Encoder"].weight
        return self._blended(form, by_source)._replace(is_cognate=is_cognate)

    def verbatim(self, word: str) -> Choice:
        """The word for itself, and nothing else."""
        target = self._target(word)
        return Choice(word, [Option(target.words, 1.0, {"Copy": 1.0}, target.documents)], 1.0)

    def _blended(self, source: str, by_source: dict[str, _SourceDistribution]) -> Choice:
        weight = sum(distribution.weight for distribution in by_source.values())
        if not weight:  # as it is, for documents that are still to come
            copied = Option(tuple(source.split()), 0.5, {"Copy": 1.0}, 0)
            return Choice(source, [copied, Option((), 0.5, {}, 0)], 0.0)
        # By their terms, so that inflections are one.
        targets: dict[tuple[str, ...], _Target] = {(): _Target((), (), 0, 0.0)}
        votes: dict[tuple[str, ...], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for name, distribution in by_source.items():
            total = sum(distribution.scores.values())
            for text, score in distribution.scores.items():
                target = self._target(text)
                targets.setdefault(target.terms, target)
                votes[target.terms][name] += distribution.weight * score / total
        masses = {terms: sum(own.values()) for terms, own in votes.items()}
        masses[()] = masses.get((), 0.0) + self._blend.nothing
        ranked = sorted(masses, key=lambda terms: -masses[terms])
        likely = [terms for terms in ranked if terms and masses[terms] >= _NEGLIGIBLE * weight]
        kept = {(), *likely[: self._mixture.width]}
        total = sum(masses[terms] for terms in ranked if terms in kept)
        options = [
            Option(
                targets[terms].words,
                masses[terms] / total,
                {name: vote / masses[terms] for name, vote in votes[terms].items() if terms},
                targets[terms].documents,
            )
            for terms in ranked
            if terms in kept
        ]
        return Choice(source, options, weight)

    def _parallel(self, key: str, words: tuple[str, ...]) -> _SourceDistribution:
        mixture, blend = self._mixture, self._blend
        if not mixture.parallel or not (rows := mixture.parallel.get(key)):
            return _UNKNOWN
        own = mixture.headwords.analyser.term(mixture.headwords.form(words))
        _, count, deletion, entries = max(rows, key=lambda row: (row[0] == own, row[1]))
        scores = {
            text: math.exp(blend.parallel_forward * forward + blend.parallel_backward * backward)
            * self._target(text).use ** blend.parallel_usage
            for text, forward, backward in entries
        }
        dropped = min(math.exp(deletion), 0.99)
        scores[""] = sum(scores.values()) * dropped / (1 - dropped)
        confidence = count / (count + blend.half_sure_count)
        return _SourceDistribution(blend.parallel * confidence * self._findable(scores), scores)

    def _dictionary(self, key: str, form: str) -> _SourceDistribution:
        dictionary, blend = self._mixture.dictionary, self._blend
        if not dictionary or not (rows := dictionary.get(key)):
            return _UNKNOWN
        scores: dict[str, float] = defaultdict(float)
        for listed, text, weight, backward in rows:
            scores[text] += (
                (1 if listed == form else blend.other_form)
                * weight
                * backward**blend.dictionary_backward
                * self._target(text).use ** blend.dictionary_usage
            )
        return _SourceDistribution(blend.dictionary * self._findable(scores), scores)

    def _encoder(self, key: str, form: str, encode: bool) -> _SourceDistribution:
        neighbours, blend = self._mixture.neighbours, self._blend
        if not neighbours or not (
            near := neighbours.stored(key) or (encode and neighbours.encode(form))
        ):
            return _UNKNOWN
        nearest = max(near[0][1], 0.01)
        scores = {
            word: math.exp((cosine - near[0][1]) / blend.temperature)
            * self._target(word).use ** blend.encoder_usage
            for word, cosine in near
        }
        return _SourceDistribution(blend.encoder * nearest**blend.cosine_power, scores)

    def _copy(self, words: tuple[str, ...]) -> _SourceDistribution:
        """Numbers and codes are the same in every language. XK-200 may be written XK200."""
        text, is_joined = "".join(words), len(words) > 1
        is_number = text.replace(".", "").isdigit()
        if is_joined and (is_number or not text.isascii() or "+" in text or "#" in text):
            return _UNKNOWN
        if not (is_number or self._target(text).documents):
            return _UNKNOWN
        if any(map(str.isdigit, text)):
            return _SourceDistribution(self._blend.code, {text: 1.0})
        return _SourceDistribution(_JOINED if is_joined else self._blend.copy, {text: 1.0})

    def _name(self, form: str) -> _SourceDistribution:
        if not form.isalpha() or len(form) > _LONGEST_NAME:
            return _UNKNOWN
        scores: dict[str, float] = {}
        for rank, name in enumerate(romanisations(form, self._language), 1):
            for word in self._mixture.vocabulary.named(name) if len(name) >= _SHORTEST_NAME else ():
                if word != form:
                    scores.setdefault(word, 1 / rank)
        return _SourceDistribution(self._blend.name * max(scores.values(), default=0), scores)

    def _sound(self, form: str) -> _SourceDistribution:
        """A loan from the documents' language, in katakana or another script for sounds."""
        if len(form) > _LONGEST_NAME or not is_written_by_sound(form):
            return _UNKNOWN
        name, *_ = romanisations(form, self._language) or [""]
        alike = self._mixture.vocabulary.sounding_like(name)
        if form.islower():  # an alphabet keeps a loan's letters, where katakana only comes near
            alike = {word: ratio for word, ratio in alike.items() if ratio >= _LEAST_SPELT_LIKENESS}
        scores = {word: ratio**8 * self._target(word).use ** 0.25 for word, ratio in alike.items()}
        return _SourceDistribution(self._blend.sound * max(alike.values(), default=0), scores)

    def _cognate(self, form: str) -> _SourceDistribution:
        """A word of the same origin, as processor is for processeurs."""
        mixture, analyser = self._mixture, self._mixture.headwords.analyser
        if len(form) > _LONGEST_NAME or not form.isalpha() or is_written_by_sound(form):
            return _UNKNOWN
        if analyser.pretokenized or mixture.headwords.is_unspaced:
            return _UNKNOWN
        alike = mixture.vocabulary.cognates(form, analyser.term(form), mixture.target.term)
        scores = {word: ratio**8 * self._target(word).use ** 0.25 for word, ratio in alike.items()}
        return _SourceDistribution(
            self._blend.cognate * max(alike.values(), default=0) ** 4, scores
        )

    @property
    def _language(self) -> str:
        return self._mixture.headwords.analyser.language

    def _findable(self, scores: dict[str, float]) -> float:
        """A source is trusted less if the documents hardly use any of its translations."""
        use = max(self._target(text).use for text in scores if text)
        return use / (use + self._blend.half_sure_usage)

    def _analyse_target(self, text: str) -> _Target:
        analyser, vocabulary = self._mixture.target, self._mixture.vocabulary
        words = tuple(word for word in analyser.words(text) if analyser.term(word))
        if not words:  # stop words, which most documents have
            return _Target((), (), 0, vocabulary.size * self._blend.stop)
        terms = tuple(map(analyser.term, words))
        documents = min(map(vocabulary.documents, terms))
        use = (documents or _UNSEEN) * self._blend.further_word ** (len(words) - 1)
        return _Target(words, terms, documents, use)
