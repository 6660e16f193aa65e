"""Search with every setting, choose one on dev, and measure them all on test."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlcl_plugins.clir.labels.labelled import GIVEN, MADE, TEACHER
from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.clir.search.measures import MEASURES, compare, randomisation_test
from mlcl_plugins.clir.search.runs import DEPTH
from mlcl_plugins.clir.search.scoring import Scoring
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.translators.glossary import Rule
from mlcl_plugins.clir.tuning.data import PreparedData, Split
from mlcl_plugins.clir.tuning.model import BASELINE, POSTERIOR, Model, Rescorer
from mlcl_plugins.clir.tuning.proxy import oracle_queries
from mlcl_plugins.workflows.clir.search.loading import load_model

ORACLE = "oracle"

_TIMED_QUERIES = 100
_CLEAR_P = 0.1  # two-sided, so one chance in twenty of a gain that is luck


@dataclass(frozen=True)
class Outcome:
    queries: list[Query]
    values: dict[str, np.ndarray]  # by measure, for each query
    milliseconds: float  # for each query, from its forests to its ranking

    @property
    def mean_terms(self) -> float:
        return float(np.mean([len(query.terms) for query in self.queries]))


@dataclass(frozen=True)
class System:
    name: str
    checkpoint: str | None
    outcomes: dict[str, Outcome]  # by split
    scoring: Scoring
    redecoded: bool = False

    @property
    def dev_map(self) -> float:
        return float(self.outcomes["dev"].values["map"].mean())


def _best(systems: list[System]) -> System:
    """The first of those with the highest MAP on dev."""
    return max(systems, key=lambda system: system.dev_map)


def _best_if_clear(systems: list[System]) -> System:
    """The first, unless the best beats it on dev by more than chance would."""
    pair = systems[0], _best(systems)
    p = randomisation_test(*(system.outcomes["dev"].values["map"] for system in pair))
    return pair[1] if p < _CLEAR_P else pair[0]


class Comparison:
    """The untuned systems compete too, and win ties. A model's labels are noisy, so on them the
    posterior query stays unless it is clearly beaten."""

    def __init__(
        self, data: PreparedData, checkpoints: Mapping[str, str], glossary: Sequence[Rule] = ()
    ) -> None:
        """`checkpoints` maps names to paths. Only the best model stays in memory."""
        self.data, self.glossary, self.sources = data, tuple(glossary), data.translator()
        self.splits = {name: data.split(name) for name in data.sizes if name != "train"}
        self.searched = list(self.splits)[-1]  # the split whose runs are written
        self.measured = self.searched if self.splits[self.searched].has_judgements else "dev"
        self.model_labelled = [
            split for split, counts in data.labels.items() if {TEACHER, MADE} & counts.keys()
        ]
        self.baseline = self._system(BASELINE, None, self.untuned_model())
        untuned = [self.baseline, self._system(POSTERIOR, None, self.untuned_model(posterior=True))]
        tuned: list[System] = []
        any_posterior = False
        for name, path in checkpoints.items():
            model = load_model(path).with_glossary(glossary)
            any_posterior |= model.posterior
            tuned += self._tuned(name, path, model)
            self.best_tuned = _best(tuned)
            if self.best_tuned.checkpoint == path:
                self.best_model = model
        # Where every checkpoint searches with one translation, so must its untuned rival.
        choose, rivals = _best, untuned
        if "dev" in self.model_labelled:
            choose, rivals = _best_if_clear, untuned[::-1]
        self.best_untuned = choose(rivals) if any_posterior else self.baseline
        self.chosen = choose([self.best_untuned, self.best_tuned])
        oracle = System(ORACLE, None, self._outcomes(self._oracle, data.index), data.index.scoring)
        self.systems = [*untuned, *tuned, oracle]

    def untuned_model(self, *, posterior: bool = False) -> Model:
        return Model.untuned(self.data, posterior=posterior).with_glossary(self.glossary)

    def translator(self, model: Model) -> QueryTranslator:
        return QueryTranslator(model, self.sources, self.data.index)

    @functools.cached_property
    def chosen_translator(self) -> QueryTranslator:
        if self.chosen.checkpoint:
            return self.translator(replace(self.best_model, redecode=self.chosen.redecoded))
        return self.translator(self.untuned_model(posterior=self.chosen.name == POSTERIOR))

    def metrics(self) -> dict[str, Any]:
        rows: dict[str, dict[str, Any]] = {
            system.name: {
                "checkpoint": system.checkpoint,
                "ms_per_query": system.outcomes[self.measured].milliseconds,
                "terms": system.outcomes[self.measured].mean_terms,
            }
            for system in self.systems
        }
        for split in dict.fromkeys(("dev", self.measured)):
            values = {system.name: system.outcomes[split].values for system in self.systems}
            for name, means in compare(values).items():
                rows[name][split] = means
        untuned, chosen = (
            system.outcomes[self.measured].values["map"]
            for system in (self.best_untuned, self.chosen)
        )
        return {
            "chosen": self.chosen.name,
            "measured_on": self.measured,
            "best_untuned": self.best_untuned.name,
            "p_map_against_best_untuned": randomisation_test(untuned, chosen),
            "documents": self.data.index.size,
            "queries": self.data.sizes,
            "labels": self.data.labels
            or {
                name: {GIVEN: size} if name != "test" or self.measured == "test" else {}
                for name, size in self.data.sizes.items()
            },
            "model_labelled": self.model_labelled,
            "teacher": self.data.teacher,
            "scoring": self.chosen.scoring._asdict(),
            "omega": list(self.data.proxy.omega),
            "ms_from_text": self._time_from_text() if self.data.has_translator else None,
            "systems": rows,
        }

    def _time_from_text(self) -> float:
        """The median CPU time to translate a query and find its ten best hits, one at a time."""
        translator, times = self.chosen_translator, []
        for sentences in self.splits[self.searched].sentences[:_TIMED_QUERIES]:
            start = time.process_time()
            self.data.index.search(translator.translate("\n".join(sentences)).query, 10)
            times.append(time.process_time() - start)
        return 1000 * float(np.median(times[1:] or times))  # the first loads the translator

    def _tuned(self, name: str, path: str, model: Model) -> Iterator[System]:
        yield self._system(name, path, replace(model, redecode=False))
        # A mixture's lattices are the same under any weights.
        if self.data.has_translator and not self.data.is_mixed and not model.posterior:
            yield self._system(f"{name}, redecoded", path, replace(model, redecode=True))

    def _system(self, name: str, checkpoint: str | None, model: Model) -> System:
        translator = self.translator(model)

        def queries(split: Split) -> Iterator[Query]:
            return (own.query for _, own in translator.translate_split(split, self.data.names))

        index = self.data.index.scored_by(model.scoring)
        return System(
            name, checkpoint, self._outcomes(queries, index), model.scoring, model.redecode
        )

    def _oracle(self, split: Split) -> Iterator[Query]:
        rescorer = Rescorer(Model.untuned(self.data), self.data.index, self.data.names)
        judged = iter(split.judged)
        for batch in rescorer.batches(split.queries(grown=False)):
            own = list(itertools.islice(judged, len(batch)))
            yield from oracle_queries(batch, rescorer.scores(batch.forest), self.data.proxy, own)

    def _outcomes(
        self, translate: Callable[[Split], Iterator[Query]], index: Index
    ) -> dict[str, Outcome]:
        outcomes = {}
        for split_name, split in self.splits.items():
            start = time.process_time()
            queries = list(translate(split))
            rankings = [
                index.search(query, DEPTH, without=judged.itself)
                for query, judged in zip(queries, split.judged, strict=True)
            ]
            milliseconds = 1000 * (time.process_time() - start) / len(split)
            found = [each.measure(r) for each, r in zip(split.judged, rankings, strict=True)]
            values = {measure: np.array([row[measure] for row in found]) for measure in MEASURES}
            outcomes[split_name] = Outcome(queries, values, milliseconds)
        return outcomes
