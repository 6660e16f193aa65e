"""TREC runs: reading, writing, evaluating and fusing."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from mlcl_plugins.clir.search.collection import Qrels, read_triples
from mlcl_plugins.clir.search.measures import Run, average_precision, compare, per_query, ranked
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.reading import (
    AmbiguousNumberError,
    PathLike,
    is_number,
    numbered_lines,
    parse_number_quickly,
)
from mlcl_plugins.files.tables import is_binary_table
from mlcl_plugins.files.tables.headers import HEADER_WITHIN

DEPTH = 1000


def read_run(path: PathLike) -> dict[str, dict[str, float]]:
    """`QUERY Q0 DOCUMENT RANK SCORE TAG`, or a table whose header names query, document and score.

    Ranks and the order of lines don't count.
    """
    run: dict[str, dict[str, float]] = defaultdict(dict)
    results = read_triples(path) if is_binary_table(path) else _results(path)
    doubt, has_decimal_commas = None, False  # one 0,5 tells what every 2,000 means
    for number, query, document, text in results:
        try:
            score = parse_number_quickly(text, f"{path}:{number}", what="score")
            has_decimal_commas |= "," in text
        except AmbiguousNumberError as error:
            score, doubt = error.as_decimal, doubt or error
        if document in run[query]:
            raise InputError(
                f"{path}:{number}: {excerpt(document)} is listed twice for its query. Keep one."
            )
        run[query][document] = score
    if doubt and not has_decimal_commas:
        raise doubt
    return dict(run)


def _results(path: PathLike) -> Iterator[tuple[int, str, str, str]]:
    lines = numbered_lines(path)
    head = list(itertools.islice(lines, HEADER_WITHIN))
    above_results = itertools.takewhile(lambda line: not _is_result(line[1]), head)
    if any(_opens_a_table(line) for _, line in above_results):
        yield from read_triples(path)
        return
    for number, line in itertools.chain(head, lines):
        fields = line.replace('"', "").split() if line.startswith('"') else line.split()
        if not fields or fields[0] == "#":
            continue
        if len(fields) != 6:
            raise InputError(
                f"{path}:{number}: {len(fields)} field(s) where 6 are expected. "
                "Write a result as QUERY Q0 DOCUMENT RANK SCORE TAG."
            )
        yield number, fields[0], fields[2], fields[4]


def _is_result(line: str) -> bool:
    fields = line.split()
    return len(fields) == 6 and is_number(fields[3]) and is_number(fields[4])


def _opens_a_table(line: str) -> bool:
    """A header or JSON. A line of a TREC run has a number for its rank."""
    if re.match(r'\s*(\[\s*)?(\{\s*("|$)|(?<=\[)$)', line):
        return True
    is_delimited = bool(re.search("[\t,;]", line)) and not line.startswith("# ")
    return is_delimited and not any(map(is_number, re.split(r'[\s,;"]+', line)))


def run_lines(results: Iterable[tuple[str, Iterable[tuple[str, float]]]]) -> Iterator[str]:
    """Scores are written in full, so that reading them back makes no new ties."""
    for query, ranking in results:
        for rank, (document, score) in enumerate(ranking, 1):
            yield f"{query} Q0 {document} {rank} {score!r} mlcl"


def judge_runs(
    qrels: Qrels,
    runs: Iterable[tuple[str, Run]],
    *,
    measures: Sequence[str] = (),
    drop_self_matches: bool = False,
) -> dict[str, dict[str, float]]:
    values = {}
    for name, run in runs:
        _check_overlap(qrels, run, name)
        if drop_self_matches:
            run = {q: {d: s for d, s in found.items() if d != q} for q, found in run.items()}
        values[name] = per_query(qrels, run, measures)
    return {name: means | {"queries": len(qrels)} for name, means in compare(values).items()}


def simplex(size: int) -> list[tuple[float, ...]]:
    """All weights in steps of 0.1 that sum to 1, those that favour the first entry first."""
    tenths = itertools.product(range(10, -1, -1), repeat=size)
    return [tuple(step / 10 for step in point) for point in tenths if sum(point) == 10]


def fuse(runs: Sequence[Run], weights: Sequence[float]) -> dict[str, dict[str, float]]:
    """A weighted sum of scores, each scaled to [0, 1] within its run and query."""
    fused = {}
    for query in dict.fromkeys(query for run in runs for query in run):
        documents, scaled = _scaled(runs, query)
        scores = dict(zip(documents, (scaled @ weights).tolist(), strict=True))
        fused[query] = {document: scores[document] for document in ranked(scores)[:DEPTH]}
    return fused


def choose_fusion_weights(qrels: Qrels, runs: Mapping[str, Run]) -> tuple[tuple[float, ...], float]:
    """The weights with the best MAP on these judgements, and that MAP."""
    for name, run in runs.items():
        _check_overlap(qrels, run, name)
    grid = simplex(len(runs))
    totals = np.zeros(len(grid))
    for query, judged in qrels.items():
        documents, scaled = _scaled(list(runs.values()), query)
        grades = np.array([judged.get(document, 0) for document in documents])
        all_grades = np.array(list(judged.values()))
        for point, weights in enumerate(grid):
            order = np.argsort(-(scaled @ weights), kind="stable")[:DEPTH]
            totals[point] += average_precision(grades[order], all_grades)
    return grid[totals.argmax()], float(totals.max() / len(qrels))


def _scaled(runs: Sequence[Run], query: str) -> tuple[list[str], np.ndarray]:
    """Documents by falling id, and their (documents, runs) scores; an absent one scores 0."""
    found = [run.get(query, {}) for run in runs]
    documents = sorted(set().union(*found), reverse=True)
    row_of = {document: row for row, document in enumerate(documents)}
    scaled = np.zeros((len(documents), len(runs)))
    for column, scores in enumerate(found):
        halves = np.array(list(scores.values())) / 2  # so that their range cannot overflow
        spread = np.ptp(halves) if scores else 0
        rows = [row_of[document] for document in scores]
        scaled[rows, column] = (halves - halves.min()) / spread if spread else 1
    return documents, scaled


def _check_overlap(qrels: Qrels, run: Run, name: str) -> None:
    absent = sum(query not in run for query in qrels)
    if run and absent == len(qrels):
        raise InputError(
            f"{name}: no query id, such as {excerpt(next(iter(run)))}, is among the judged ones, "
            f"such as {excerpt(next(iter(qrels)))}. Give the judgements of this run's queries."
        )
    if absent:
        warn(f"{name}: {absent:,} of {len(qrels):,} judged queries have no result, and score 0.")
    if unjudged := sum(query not in qrels for query in run):
        warn(f"{name}: {unjudged:,} queries have no judgement, and are left out.")
    judged = {document for documents in qrels.values() for document in documents}
    if run and all(judged.isdisjoint(found) for found in run.values()):
        warn(f"{name}: none of its documents is judged. Check that the files use the same ids.")
