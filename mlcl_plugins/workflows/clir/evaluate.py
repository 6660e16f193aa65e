"""Measure runs against judgements."""

from collections.abc import Iterable, Mapping, Sequence

from mlcl_plugins.clir.search.collection import read_qrels
from mlcl_plugins.clir.search.runs import judge_runs, read_run
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike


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
