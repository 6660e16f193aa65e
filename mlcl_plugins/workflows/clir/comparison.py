"""Search with every setting, choose one on dev, and measure them all on test."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcl_plugins.clir.search.index import Query
from mlcl_plugins.clir.search.measures import MEASURES, compare, randomisation_test
from mlcl_plugins.clir.search.runs import DEPTH
from mlcl_plugins.clir.tuning.data import PreparedData, Split
from mlcl_plugins.clir.tuning.model import Model, Rescorer
from mlcl_plugins.clir.tuning.proxy import oracle_queries
from mlcl_plugins.clir.tuning.searcher import NamedQueries, Searcher

BASELINE, POSTERIOR, ORACLE = "baseline", "posterior", "oracle"


@dataclass(frozen=True)
class Outcome:
    queries: list[Query]
    values: dict[str, np.ndarray]  # by measure, for each query
    milliseconds: float  # for each query, from its forests to its ranking


@dataclass(frozen=True)
class System:
    name: str
    checkpoint: str | None
    outcomes: dict[str, Outcome]  # by split

    @property
    def dev_map(self) -> float:
        return float(self.outcomes["dev"].values["map"].mean())


class Comparison:
    """The untuned systems compete too, and win ties."""

    def __init__(
        self, data: PreparedData, checkpoints: Mapping[str, str], load: Callable[[str], Model]
    ) -> None:
        """`checkpoints` maps names to paths. Only the best model stays in memory."""
        self.data = data
        self.splits = {name: data.split(name) for name in data.sizes if name != "train"}
        self.searched = list(self.splits)[-1]  # the split whose runs are written
        self.measured = self.searched if self.splits[self.searched].has_judgements else "dev"
        untuned = [
            self._system(
                name, None, Searcher(data, Model.untuned(data, posterior=posterior)).rescore
            )
            for name, posterior in ((BASELINE, False), (POSTERIOR, True))
        ]
        self.baseline = untuned[0]
        tuned: list[System] = []
        any_posterior = False
        for name, path in checkpoints.items():
            model = load(path)
            any_posterior |= model.posterior
            tuned += self._tuned(name, path, model)
            self.best_tuned = max(tuned, key=lambda system: system.dev_map)
            if self.best_tuned.checkpoint == path:
                self.best_model = model
        # Where only the poster's method was tried, the choice is among 1-best searches.
        self.best_untuned = max(untuned[: 1 + any_posterior], key=lambda system: system.dev_map)
        self.chosen = max(self.best_untuned, self.best_tuned, key=lambda system: system.dev_map)
        self.systems = [*untuned, *tuned, self._system(ORACLE, None, self._oracle)]

    def metrics(self) -> dict[str, Any]:
        rows: dict[str, dict[str, Any]] = {
            system.name: {
                "checkpoint": system.checkpoint,
                "ms_per_query": system.outcomes[self.measured].milliseconds,
                "terms": float(
                    np.mean([len(q.terms) for q in system.outcomes[self.measured].queries])
                ),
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
            "omega": list(self.data.proxy.omega),
            "systems": rows,
        }

    def _tuned(self, name: str, path: str, model: Model) -> Iterator[System]:
        searcher = Searcher(self.data, model)
        yield self._system(name, path, searcher.rescore)
        if self.data.has_translator and not model.posterior:
            yield self._system(
                f"{name}, redecoded", path, lambda split: searcher.redecode(*split.by_sentence())
            )

    def _oracle(self, split: Split) -> NamedQueries:
        rescorer = Rescorer(Model.untuned(self.data), self.data.index, self.data.names)
        judged = iter(split.judged)
        queries = (
            query
            for batch in rescorer.batches(split.queries(grown=False))
            for query in oracle_queries(
                batch,
                rescorer.scores(batch.forest),
                self.data.proxy,
                [next(judged) for _ in range(len(batch))],
            )
        )
        return zip(split.ids, queries, strict=True)

    def _system(
        self, name: str, checkpoint: str | None, translate: Callable[[Split], NamedQueries]
    ) -> System:
        outcomes = {}
        for split_name, split in self.splits.items():
            named = translate(split)
            start = time.process_time()
            queries = [query for _, query in named]
            rankings = [
                self.data.index.search(query, DEPTH, without=judged.itself)
                for query, judged in zip(queries, split.judged, strict=True)
            ]
            milliseconds = 1000 * (time.process_time() - start) / len(split)
            found = [each.measure(r) for each, r in zip(split.judged, rankings, strict=True)]
            values = {measure: np.array([row[measure] for row in found]) for measure in MEASURES}
            outcomes[split_name] = Outcome(queries, values, milliseconds)
        return System(name, checkpoint, outcomes)
