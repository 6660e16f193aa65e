"""A tuned model as plain values, and search with it. Neither needs torch."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.forest.kbest import best_texts
from mlcl_plugins.clir.forest.packed import Forest, Names, Vocabulary, chain
from mlcl_plugins.clir.forest.programme import edge_scores
from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.clir.translators.glossary import Rule, overridden
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.clir.tuning.data import BATCH_SIZE, PreparedData
from mlcl_plugins.clir.tuning.glossary_filter import GlossaryEffect
from mlcl_plugins.clir.tuning.growth import GrownLattices
from mlcl_plugins.clir.tuning.pairs import Pairing, flagged
from mlcl_plugins.clir.tuning.queries import Batch, Batcher
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.versions import warn_of_mixed_versions


@dataclass(frozen=True, kw_only=True)
class Model:
    """A term's weight is count^count_power · exp(importance + log_scale) · idf^idf_power."""

    weights: Weights
    query_analyser: Analyser
    document_analyser: Analyser
    posterior: bool = False  # expected counts over the whole forest, or those of its best path
    importance: dict[str, float] = field(default_factory=dict)
    log_scale: float = 0.0
    idf_power: float = 0.0
    count_power: float = 1.0
    grown: str | None = None  # the grown lexicon, as JSON
    redecode: bool = False  # it won by translating afresh, so a stored split is translated again
    linked_pairs: frozenset[str] | None = None  # those that an alignment links, where it is known
    shared_pairs: bool = False  # some word shared its value among pairs, which no decoder does
    glossary: tuple[Rule, ...] = ()

    @classmethod
    def untuned(cls, data: PreparedData, *, posterior: bool = False) -> "Model":
        return cls(
            weights=data.weights,
            query_analyser=data.query_analyser,
            document_analyser=data.index.analyser,
            posterior=posterior,
        )

    @classmethod
    def from_state(cls, task: dict[str, Any], tuned: dict[str, Any]) -> "Model":
        """From a checkpoint's task state and extra state. Long lists are JSON, to load quickly."""
        values = dict(zip(json.loads(task["features"]), tuned["weights"].tolist(), strict=True))
        terms, learned = json.loads(task["terms"]), tuned["importance"].tolist()
        importance = zip(terms, learned, strict=False)
        *log_power, log_scale, idf_power = learned[len(terms) :]
        linked = task.get("linked_pairs")
        return cls(
            weights=Weights(values, dict(task["vectors"])),
            query_analyser=Analyser.from_settings(task["query_analyser"]),
            document_analyser=Analyser.from_settings(task["document_analyser"]),
            posterior=task["posterior"],
            importance={term: value for term, value in importance if value},
            log_scale=log_scale,
            idf_power=idf_power,
            count_power=math.exp(log_power[0]) if log_power else 1.0,
            grown=task["grown"],
            redecode=task.get("redecode", False),
            linked_pairs=flagged(list(values), linked) if linked else None,
            shared_pairs=task.get("shared_pairs", False),
            glossary=tuple(map(Rule._make, json.loads(task.get("glossary", "[]")))),
        )

    def grown_lexicon(self) -> Lexicon | None:
        return Lexicon(**json.loads(self.grown)) if self.grown else None

    def with_glossary(self, rules: Sequence[Rule]) -> "Model":
        """They replace the model's own rules for the same source."""
        return replace(self, glossary=tuple(overridden(self.glossary, rules)))


class Rescorer:
    """Applies a model to forests that use `names`. A query is a list of forests."""

    def __init__(self, model: Model, index: Index, names: Names) -> None:
        tuned_with = model.document_analyser
        if replace(tuned_with, version=index.analyser.version) != index.analyser:
            raise InputError(
                "the model was tuned with another --doc-lang, --pretokenized or --stopwords than "
                "this index has. Prepare the data with the same ones."
            )
        warn_of_mixed_versions("the model", tuned_with.version, index.analyser.version)
        self.model, self.index, self.names = model, index, names
        self._batcher = Batcher(index, names.words)
        self._weights = np.zeros(0)
        self._plain_factors = np.exp(model.log_scale) * index.idf**model.idf_power
        self.rarest_factor = float(self._plain_factors[index.idf.argmax()])
        self._unfindable: set[Rule] = set()
        self.factors = self._plain_factors.copy()
        for term, importance in model.importance.items():
            if term in index.terms:
                self.factors[index.terms[term]] *= np.exp(importance)

    def scores(self, forest: Forest) -> np.ndarray:
        self._weights = self.model.weights.extended(self._weights, self.names)
        return edge_scores(forest, self._weights)

    def batches(self, queries: Iterable[Sequence[Forest]]) -> Iterator[Batch]:
        remaining = iter(queries)
        while chunk := list(itertools.islice(remaining, BATCH_SIZE)):
            yield self._batcher.batch(chunk)

    def queries(
        self, queries: Iterable[Sequence[Forest]], max_terms: int | None = None
    ) -> Iterator[Query]:
        """Posterior queries are pruned to MAX_TERMS, unless `max_terms` says otherwise."""
        for batch in self.batches(queries):
            yield from batch.weighted_queries(
                self.scores(batch.forest),
                self.factors[batch.terms],
                posterior=self.model.posterior,
                count_power=self.model.count_power,
                max_terms=max_terms,
            )

    def ruled_query(self, ruling: GlossaryEffect, max_terms: int | None = None) -> Query:
        batch = self._batcher.batch([ruling.forests])
        (learned,) = batch.weighted_queries(
            self.scores(batch.forest) + ruling.penalties,
            self.factors[batch.terms],
            posterior=self.model.posterior,
            count_power=self.model.count_power,
            max_terms=max_terms,
        )
        return self.with_pins(learned, ruling.pinned, max_terms)

    def with_pins(self, learned: Query, rules: Sequence[Rule], max_terms: int | None) -> Query:
        """A pinned term counts in full, whatever importance it learned, and is never pruned."""
        for rule in rules:
            if rule not in self._unfindable and not len(self.index.query(rule.target).terms):
                self._unfindable.add(rule)
                warn(f"{rule.place}: no document has {excerpt(rule.target)}.")
        pinned = self.index.query(" ".join(rule.target for rule in rules))
        factors = np.maximum(self.factors[pinned.terms], self._plain_factors[pinned.terms])
        weights = Counter(dict(zip(pinned.terms.tolist(), pinned.weights * factors, strict=True)))
        weights.update(dict(zip(learned.terms.tolist(), learned.weights, strict=True)))
        kept = list(weights)[: max_terms and max(max_terms, len(pinned.terms))]
        kept.sort(key=lambda term: -weights[term] * self.index.idf[term])
        return Query(np.array(kept, np.int32), np.array([weights[term] for term in kept], float))

    def translations(self, query: Sequence[Forest], k: int = 1) -> list[tuple[str, float]]:
        forest = chain(query)
        return best_texts(forest, self.scores(forest), self.names, k)


class Featuriser:
    """Gives new candidates the features that a model was tuned on. Read them into `names`."""

    def __init__(self, model: Model) -> None:
        self.names = Names(features=Vocabulary(model.weights.values))
        analyser = model.query_analyser
        self._pairing = Pairing(analyser, model.document_analyser, self.names, learning=False)
        self._alternatives = None
        if grown := model.grown_lexicon():
            self._alternatives = GrownLattices(grown, analyser, self.names)

    def has_grown(self, word: str) -> bool:
        return bool(self._alternatives and self._alternatives.knows(word))

    def query(self, sentences: Sequence[str], forests: Iterable[Forest]) -> list[Forest]:
        paired = list(map(self._pairing.add, forests, sentences))
        if self._alternatives:
            text = " ".join(sentences)
            paired.append(self._pairing.add(self._alternatives.forest(text), text))
        return paired
