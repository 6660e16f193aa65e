"""A tuned model as plain values, and the scores that it gives to forests. Neither needs torch."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.forest.kbest import best_texts
from mlcl_plugins.clir.forest.packed import Forest, Names, chain
from mlcl_plugins.clir.forest.programme import edge_scores
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.scoring import PLAIN, Scoring
from mlcl_plugins.clir.translators.glossary import Rule, overridden
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.clir.tuning.data import BATCH_SIZE, PreparedData
from mlcl_plugins.clir.tuning.pairs import flagged
from mlcl_plugins.clir.tuning.queries import Batch, Batcher
from mlcl_plugins.text.analyser import Analyser

BASELINE, POSTERIOR = "baseline", "posterior"  # the names of the two untuned settings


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
    scoring: Scoring = PLAIN
    grown: str | None = None  # the grown lexicon, as JSON
    redecode: bool = False  # the embedded translator chooses its options by the tuned weights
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
            scoring=data.index.scoring,
        )

    @classmethod
    def from_state(cls, task: dict[str, Any], tuned: dict[str, Any]) -> "Model":
        """From a checkpoint's task state and extra state. Long lists are JSON, to load quickly."""
        values = dict(zip(json.loads(task["features"]), tuned["weights"].tolist(), strict=True))
        terms, learned = json.loads(task["terms"]), tuned["importance"].tolist()
        importance = zip(terms, learned, strict=False)
        *log_factors, log_scale, idf_power = learned[len(terms) :]
        scoring = Scoring(**task.get("scoring", {}))
        linked = task.get("linked_pairs")
        return cls(
            weights=Weights(values, dict(task["vectors"])),
            query_analyser=Analyser.from_settings(task["query_analyser"]),
            document_analyser=Analyser.from_settings(task["document_analyser"]),
            posterior=task["posterior"],
            importance={term: value for term, value in importance if value},
            log_scale=log_scale,
            idf_power=idf_power,
            scoring=scoring.scaled([math.exp(value) for value in log_factors]),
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
        self.model, self.names = model, names
        self._batcher = Batcher(index, names.words)
        self._weights = np.zeros(0)

    def scores(self, forest: Forest) -> np.ndarray:
        self._weights = self.model.weights.extended(self._weights, self.names)
        return edge_scores(forest, self._weights)

    def batches(self, queries: Iterable[Sequence[Forest]]) -> Iterator[Batch]:
        remaining = iter(queries)
        while chunk := list(itertools.islice(remaining, BATCH_SIZE)):
            yield self._batcher.batch(chunk)

    def translations(self, query: Sequence[Forest], k: int = 1) -> list[tuple[str, float]]:
        forest = chain(query)
        return best_texts(forest, self.scores(forest), self.names, k)
