"""A translated query, and the weights that a model gives its terms."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.search.engines import Structure, Words, rounded, surface_words
from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.clir.search.scoring import PLAIN, Scoring
from mlcl_plugins.clir.serving.links import Link, Target
from mlcl_plugins.clir.translators.glossary import Rule
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.clir.tuning.queries import MAX_TERMS, group_total, strongest_first
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.text.versions import warn_of_mixed_versions

Uses = list[tuple[Link, float]]  # links, and their expected counts

_LEAST_UNSEEN_COUNT = 0.1


class Contribution(NamedTuple):
    """What a word of the query adds to the weight of a word of the documents."""

    source: str
    word: str
    weight: float


@dataclass(frozen=True)
class Translation:
    index: Index
    query: Query
    text: str = ""
    uses: Uses = field(default_factory=list)
    unseen_weight: Callable[[float], float] = float  # of a word that the index lacks, by its count
    max_terms: int | None = None
    scoring: Scoring = PLAIN
    is_from_text: bool = False  # with no help from stored forests or an outside translator
    lang: str = ""  # of the text, where a search box has chosen among several

    def words(self) -> Words:
        """The query's words, strongest first, and then those that only another index may have."""
        counts: dict[str, float] = defaultdict(float)
        for link, count in self.uses:
            for word in link.target.unseen:
                counts[word] += count
        known = surface_words(self.query, self.index)
        unseen = [
            (word, rounded(self.unseen_weight(count)))
            for word, count in sorted(counts.items(), key=lambda item: -item[1])
            if count >= _LEAST_UNSEEN_COUNT
        ]
        return known + unseen[: self.max_terms and max(self.max_terms - len(known), 0)]

    def structure(self) -> Structure:
        """For `words`. One that the index lacks joins the other translations of its source."""
        if self.query.groups is None or self.query.tie_breaker == 1:
            return Structure(self.scoring)
        words = [self.index.surfaces[term] for term in self.query.terms]
        numbers = _source_numbers(self.uses)
        unseen = {
            word: numbers[link.source]
            for link, _ in self.uses
            if link.source
            for word in link.target.unseen
        }
        known = dict(zip(words, self.query.groups.tolist(), strict=True))
        return Structure(self.scoring, unseen | known)

    def contributions(self, words: Words) -> Iterator[Contribution]:
        """Each word's weight, divided among its sources."""
        counts: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for (source, target, _), count in self.uses:
            for word in (*(self.index.surfaces[term] for term in target.known), *target.unseen):
                counts[word][source] += count
        for word, weight in words:
            sources = counts[word] or {"": 1.0}
            total = sum(sources.values())
            for source, count in sources.items():
                yield Contribution(source, word, weight * count / total)


class TermWeighter:
    """From expected counts to weights, by the formula of `Model`."""

    def __init__(self, model: Model, index: Index, max_terms: int | None) -> None:
        """Posterior queries are pruned to MAX_TERMS, unless `max_terms` says otherwise."""
        tuned_with = model.document_analyser
        if tuned_with.in_version(index.analyser.version) != index.analyser:
            raise InputError(
                "the model was tuned with another --doc-lang, --pretokenized or --stopwords than "
                "this index has. Prepare the data with the same ones."
            )
        warn_of_mixed_versions("the model", tuned_with.version, index.analyser.version)
        self._model, self._index, self._max_terms = model, index, max_terms
        self._plain_factors = np.exp(model.log_scale) * index.idf**model.idf_power
        self._rarest_factor = float(self._plain_factors[index.idf.argmax()])
        self._factors = self._plain_factors.copy()
        for term, importance in model.importance.items():
            if term in index.terms:
                self._factors[index.terms[term]] *= np.exp(importance)
        self._unfindable: set[Rule] = set()

    def weigh(self, text: str, uses: Uses, pins: Sequence[Rule]) -> Translation:
        scoring, pinned = self._model.scoring, list(map(self._pinned, pins))
        terms, counts, groups = _grouped_terms(uses)
        weights = scoring.term_weights(counts, group_total(groups)) * self._factors[terms]
        limit = self._max_terms or (MAX_TERMS if self._model.posterior else None)
        kept = strongest_first(weights * self._index.idf[terms], limit)
        query = Query(terms[kept], weights[kept], groups[kept], scoring.tie_breaker)
        if pinned:
            query = self._with_pins(query, pinned)
        return Translation(
            self._index, query, text, uses + pinned, self._unseen_weight, self._max_terms, scoring
        )

    def _unseen_weight(self, count: float) -> float:
        return count**self._model.scoring.count_power * self._rarest_factor

    def _pinned(self, rule: Rule) -> tuple[Link, float]:
        target = Target.of(rule.target, self._index)
        if not target.known and rule not in self._unfindable:
            self._unfindable.add(rule)
            warn(f"{rule.place}: no document has {excerpt(rule.target)}.")
        return Link(rule.source, target), 1.0

    def _with_pins(self, learned: Query, pinned: Uses) -> Query:
        """A pinned term counts in full, whatever it learned. It is never pruned or grouped."""
        terms, counts, _ = _grouped_terms(pinned)
        factors = np.maximum(self._factors[terms], self._plain_factors[terms])
        weights = defaultdict(float, zip(terms.tolist(), counts * factors, strict=True))
        for term, weight in zip(learned.terms.tolist(), learned.weights, strict=True):
            weights[term] += weight
        kept = list(weights)[: self._max_terms and max(self._max_terms, len(terms))]
        kept.sort(key=lambda term: -weights[term] * self._index.idf[term])
        assert learned.groups is not None
        groups = dict(zip(learned.terms.tolist(), learned.groups.tolist(), strict=True))
        groups |= {term: ~term for term in terms.tolist()}
        return learned._replace(
            terms=np.array(kept, np.int32),
            weights=np.array([weights[term] for term in kept], float),
            groups=np.array([groups[term] for term in kept], np.int64),
        )


def _grouped_terms(uses: Uses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms, their expected counts, and their groups.

    A term joins the source that it comes from most. Without a source, it is a group of its own.
    """
    numbers = _source_numbers(uses)
    by_source: dict[tuple[int, str], float] = defaultdict(float)
    for (source, target, _), count in uses:
        for term in target.known:
            by_source[term, source] += count
    totals: dict[int, float] = defaultdict(float)
    likeliest: dict[int, tuple[float, int]] = {}
    for alone, ((term, source), count) in enumerate(by_source.items(), len(numbers)):
        totals[term] += count
        if term not in likeliest or count >= likeliest[term][0]:
            likeliest[term] = count, numbers[source] if source else alone
    return (
        np.fromiter(totals, np.int32, len(totals)),
        np.fromiter(totals.values(), float, len(totals)),
        np.array([group for _, group in likeliest.values()], np.int64),
    )


def _source_numbers(uses: Uses) -> dict[str, int]:
    sources = dict.fromkeys([link.source for link, _ in uses])
    return {source: number for number, source in enumerate(sources)}
