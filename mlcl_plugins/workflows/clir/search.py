"""The retrieval half of `mlcl_plugins.api`. numba loads on first use, and torch with a model."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike

if TYPE_CHECKING:
    import numpy as np

    from mlcl_plugins.clir.forest.packed import Forest, Names
    from mlcl_plugins.clir.tuning.model import Model
    from mlcl_plugins.clir.tuning.searcher import NamedQueries, Searcher

__all__ = ["Retriever", "ScoredForest", "evaluate_runs", "read_forests"]


class ScoredForest:
    """All the candidates for one sentence, under fixed weights. Scores are w · h."""

    def __init__(self, id: int, forest: "Forest", scores: "np.ndarray", names: "Names") -> None:
        self.id, self.nodes, self.edges = id, forest.num_nodes, forest.num_edges
        self._forest, self._scores, self._names = forest, scores, names

    def best(self, k: int = 1) -> list[tuple[str, float]]:
        """The k best distinct translations, each with the score of its best derivation."""
        from mlcl_plugins.clir.forest.kbest import best_texts

        _require_count("k", k)
        return best_texts(self._forest, self._scores, self._names, k)

    def count_derivations(self) -> int:
        from mlcl_plugins.clir.forest.programme import count_derivations

        return count_derivations(self._forest)

    def log_z(self) -> float:
        """The natural log of the sum of exp(score) over all derivations."""
        from mlcl_plugins.clir.forest.programme import log_partition

        return log_partition(self._forest, self._scores)


def read_forests(
    path: PathLike,
    *,
    weights: Sequence[PathLike] = (),
    format: str | None = None,
    plf_probabilities: bool = False,
) -> Iterator[ScoredForest]:
    """Stream a translator's output. Without `weights`, its own total scores count."""
    from mlcl_plugins.clir.candidates.lists import Reading
    from mlcl_plugins.clir.candidates.reading import read_candidates
    from mlcl_plugins.clir.candidates.weights import read_weights
    from mlcl_plugins.clir.forest.programme import edge_scores

    given = read_weights([weights] if isinstance(weights, PathLike) else weights)
    reading = Reading(keep_total=not weights, plf_probabilities=plf_probabilities)
    names, vector = reading.names, given.array([])
    for sentence, forest in read_candidates(path, reading, format):
        if len(vector) < len(names.features):
            given.check(names, path)
            vector = given.extended(vector, names)
        yield ScoredForest(sentence, forest, edge_scores(forest, vector), names)
    given.report_gaps(names.features.strings, path)


class Retriever:
    """Searches the index of a prepared folder, with a tuned checkpoint or the untuned weights."""

    def __init__(
        self,
        data: PathLike,
        checkpoint: PathLike | None = None,
        *,
        posterior: bool = False,
        max_terms: int | None = None,
    ) -> None:
        """`posterior` searches with expected counts, whatever the checkpoint was tuned for."""
        _require_count("max_terms", 1 if max_terms is None else max_terms)
        self._searcher = open_searcher(data, checkpoint, posterior=posterior, max_terms=max_terms)

    def search(
        self, query: str, *, translation: str | None = None, depth: int = 10
    ) -> list[tuple[str, float]]:
        """Document ids and scores, best first. `translation` replaces the embedded translator."""
        _require_count("depth", depth)
        return next(self._searcher.results(self._query(query, translation), depth))[1]

    def weighted_words(self, query: str, *, translation: str | None = None) -> dict[str, float]:
        """What `search` searches for, as words that another engine can stem. Strongest first."""
        from mlcl_plugins.clir.search.engines import surface_words

        _, weighted = next(self._query(query, translation))
        return dict(surface_words(weighted, self._searcher.data.index))

    def _query(self, text: str, translation: str | None) -> "NamedQueries":
        from mlcl_plugins.clir.search.collection import as_sentences

        if translation is None:
            return self._searcher.redecode(*as_sentences({"": text}))
        return self._searcher.from_texts([""], [text], [translation])


def evaluate_runs(
    qrels: PathLike | Mapping[str, Mapping[str, int]],
    runs: Iterable[PathLike] | Mapping[str, Mapping[str, Mapping[str, float]]],
    *,
    measures: Sequence[str] = (),
    drop_self_matches: bool = False,
) -> dict[str, dict[str, float]]:
    """For each run: `map`, `ndcg`, `queries` and, against the first run, `p_map` and `p_ndcg`.

    Args:
        qrels: a file, or grades by query and document.
        runs: TREC files, or scores by run name, query and document.
    """
    from mlcl_plugins.clir.search.collection import read_qrels
    from mlcl_plugins.clir.search.runs import judge_runs, read_run

    judged = (
        {q: dict(g) for q, g in qrels.items()} if isinstance(qrels, Mapping) else read_qrels(qrels)
    )
    if not judged or not runs:
        raise InputError("there is nothing to evaluate. Give judgements and at least one run.")
    if isinstance(runs, Mapping):
        named = iter(runs.items())
    else:
        named = ((str(p), read_run(p)) for p in ([runs] if isinstance(runs, PathLike) else runs))
    return judge_runs(judged, named, measures=measures, drop_self_matches=drop_self_matches)


def load_model(checkpoint: PathLike) -> "Model":
    from mlcl_plugins.clir.tuning.model import Model
    from mlcl_plugins.files.checkpoints import read_checkpoint

    state = read_checkpoint(checkpoint, task="clir_tuning")
    return Model.from_state(state["task_state"], state["model"]["_extra_state"])


def open_searcher(
    data: PathLike,
    checkpoint: PathLike | None,
    *,
    posterior: bool = False,
    max_terms: int | None = None,
) -> "Searcher":
    from mlcl_plugins.clir.tuning.data import PreparedData
    from mlcl_plugins.clir.tuning.model import Model
    from mlcl_plugins.clir.tuning.searcher import Searcher

    prepared = PreparedData(data)
    model = load_model(checkpoint) if checkpoint else Model.untuned(prepared)
    model = dataclasses.replace(model, posterior=posterior or model.posterior)
    return Searcher(prepared, model, max_terms)


def _require_count(name: str, value: int) -> None:
    if value < 1:
        raise InputError(f"{name} is {value}. Give a count from 1.")
