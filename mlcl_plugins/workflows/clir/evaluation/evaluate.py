"""Measure runs against judgements."""

import os
from collections.abc import Iterable, Mapping, Sequence

from mlcl_plugins.clir.search.collection import read_qrels
from mlcl_plugins.clir.search.measures import Run
from mlcl_plugins.clir.search.runs import judge_runs, read_run
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike


def evaluate_runs(
    qrels: PathLike | Mapping[str, Mapping[str, int]],
    runs: PathLike | Iterable[PathLike] | Mapping[str, PathLike | Run],
    *,
    measures: Sequence[str] = (),
    drop_self_matches: bool = False,
) -> dict[str, dict[str, float]]:
    """For each run: `map`, `ndcg`, `queries` and, against the first run, `p_map` and `p_ndcg`.

    Args:
        qrels: a file, or grades by query and document.
        runs: TREC files; or by run name, a file or scores by query and document.
    """
    if isinstance(qrels, Mapping):
        judged = {query: dict(grades) for query, grades in qrels.items()}
    else:
        judged = read_qrels(qrels)
    if isinstance(runs, str | os.PathLike):
        runs = [runs]
    named = runs if isinstance(runs, Mapping) else {os.fspath(path): path for path in runs}
    if not judged or not named:
        raise InputError("there is nothing to evaluate. Give judgements and at least one run.")
    read = (
        (name, run if isinstance(run, Mapping) else read_run(run)) for name, run in named.items()
    )
    return judge_runs(judged, read, measures=measures, drop_self_matches=drop_self_matches)


def table(rows: Mapping[str, dict[str, float]]) -> str:
    """Each run's measures, for the terminal."""
    from tabulate import tabulate  # slow to load

    named = [{"": name, **row} for name, row in rows.items()]
    return tabulate(named, "keys", "plain", floatfmt=".4f", numalign="right", disable_numparse=[0])
