"""Look into a translator's output: each sentence's candidates, under fixed weights."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.candidates.lists import ReaderContext
from mlcl_plugins.clir.candidates.reading import detect_format, read_candidates
from mlcl_plugins.clir.candidates.weights import read_weights
from mlcl_plugins.clir.forest.kbest import best_texts
from mlcl_plugins.clir.forest.packed import Forest, Names
from mlcl_plugins.clir.forest.programme import count_derivations, edge_scores, log_partition
from mlcl_plugins.files.errors import InputError, note, warn
from mlcl_plugins.files.reading import PathLike


class ScoredForest:
    """All the candidates for one sentence, under fixed weights. Scores are w · h."""

    def __init__(self, id: int, forest: Forest, scores: np.ndarray, names: Names) -> None:
        self.id, self.nodes, self.edges = id, forest.num_nodes, forest.num_edges
        self._forest, self._scores, self._names = forest, scores, names

    def best(self, k: int = 1) -> list[tuple[str, float]]:
        """The k best distinct translations, each with the score of its best derivation."""
        require_count("k", k)
        return best_texts(self._forest, self._scores, self._names, k)

    def count_derivations(self) -> int:
        return count_derivations(self._forest)

    def log_z(self) -> float:
        """The natural log of the sum of exp(score) over all derivations."""
        return log_partition(self._forest, self._scores)


class Summary(NamedTuple):
    """One sentence's forest, and its best translation."""

    id: int
    nodes: int
    edges: int
    derivations: int
    log_z: float
    score: float
    translation: str


def read_forests(
    path: PathLike,
    *,
    weights: Sequence[PathLike] = (),
    format: str | None = None,
    plf_probabilities: bool = False,
) -> Iterator[ScoredForest]:
    """Stream a translator's output. Without `weights`, its own total scores count."""
    given = read_weights([weights] if isinstance(weights, PathLike) else weights)
    reading = ReaderContext(keep_total=not weights, plf_probabilities=plf_probabilities)
    names, vector = reading.names, given.array([])
    for sentence, forest in read_candidates(path, reading, format):
        if len(vector) < len(names.features):
            given.check(names, path)
            vector = given.extended(vector, names)
        yield ScoredForest(sentence, forest, edge_scores(forest, vector), names)
    given.report_gaps(names.features.strings, path)


def summarise_forests(
    path: Path, *, weights: Sequence[Path], format: str | None, plf_probabilities: bool
) -> Iterator[Summary]:
    if not format and path.is_file():
        format = detect_format(path)
        note(f"The format is {format}.")
    forests = read_forests(
        path, weights=weights, format=format, plf_probabilities=plf_probabilities
    )
    empty = 0
    for forest in forests:
        ((translation, score),) = forest.best()
        empty += not forest.edges
        sizes = forest.nodes, forest.edges, forest.count_derivations()
        yield Summary(forest.id, *sizes, forest.log_z(), score, translation)
    if empty:
        warn(f"{path}: {empty:,} sentence(s) have no translation.")


def require_count(name: str, value: int) -> None:
    if value < 1:
        raise InputError(f"{name} is {value}. Give a count from 1.")
