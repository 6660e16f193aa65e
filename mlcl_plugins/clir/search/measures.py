"""Retrieval measures as `trec_eval -c` gives them, and a significance test."""

import itertools
import subprocess
from collections.abc import Mapping, Sequence

import numpy as np

from mlcl_plugins.clir.search.collection import Qrels
from mlcl_plugins.files.errors import InputError

_PERMUTATIONS = 10_000

Run = Mapping[str, Mapping[str, float]]  # query, document, score


def average_precision(found: np.ndarray, judged: np.ndarray) -> float:
    """`found` holds the grades down the ranking, and `judged` all the query's grades."""
    ranks = np.flatnonzero(found >= 1) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / max((judged >= 1).sum(), 1))


def ndcg(found: np.ndarray, judged: np.ndarray) -> float:
    """The gain is the grade, and the discount log2(rank + 1)."""
    ideal = _discounted_gain(np.sort(judged)[::-1])
    return _discounted_gain(found) / ideal if ideal else 0.0


MEASURES = {"map": average_precision, "ndcg": ndcg}


def ranked(scores: Mapping[str, float]) -> list[str]:
    """trec_eval's order: by score, then by id, both descending."""
    return sorted(scores, key=lambda document: (scores[document], document), reverse=True)


def per_query(qrels: Qrels, run: Run, extra: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Each measure for every judged query; one that the run lacks scores 0."""
    rankings = {query: ranked(run.get(query, {})) for query in qrels}
    grades = [
        (np.array([judged.get(d, 0) for d in rankings[query]]), np.array(list(judged.values())))
        for query, judged in qrels.items()
    ]
    values = {name: np.array([f(*pair) for pair in grades]) for name, f in MEASURES.items()}
    return values | {name: _other(name, qrels, rankings) for name in extra if name not in values}


def compare(runs: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, dict[str, float]]:
    """The means of each run's values, with p-values against the first run."""
    first = next(iter(runs.values()))
    rows = {}
    for name, values in runs.items():
        rows[name] = {measure: float(each.mean()) for measure, each in values.items()}
        if values is not first:
            rows[name] |= {f"p_{m}": randomisation_test(first[m], values[m]) for m in values}
    return rows


def randomisation_test(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided p-value of the paired difference: exact for few queries, else sampled."""
    differences = (second - first)[second != first]
    observed = abs(differences.sum()) - 1e-12
    if 2 ** len(differences) <= _PERMUTATIONS:
        signs = np.array(list(itertools.product((-1, 1), repeat=len(differences))))
        return float((abs(signs @ differences) >= observed).mean())
    random = np.random.default_rng(0)
    extreme = 0
    for _ in range(_PERMUTATIONS // 100):
        flipped = random.integers(2, size=(100, len(differences)), dtype=np.int8) @ differences
        extreme += int((abs(differences.sum() - 2 * flipped) >= observed).sum())
    return (extreme + 1) / (_PERMUTATIONS + 1)


def _discounted_gain(grades: np.ndarray) -> float:
    places = np.flatnonzero(grades > 0)
    return float((grades[places] / np.log2(places + 2)).sum())


def _other(name: str, qrels: Qrels, rankings: dict[str, list[str]]) -> np.ndarray:
    import ir_measures

    # Ranks stand in for scores, so that every measure breaks ties in the same way. Numbers stand
    # in for ids, since gdeval takes nothing else for a query.
    judged = {str(number): grades for number, grades in enumerate(qrels.values(), 1)}
    run = {
        number: {document: -float(rank) for rank, document in enumerate(rankings[query])}
        for number, query in zip(judged, qrels, strict=True)
        if rankings[query]
    }
    try:
        try:
            measure = ir_measures.parse_measure(name)
        except (NameError, ValueError):
            (measure,) = ir_measures.parse_trec_measure(name)
        if measure.params.get("cutoff", 1) < 1:
            raise ValueError
        found = {m.query_id: m.value for m in ir_measures.iter_calc([measure], judged, run)}
    except (NameError, ValueError, KeyError, AssertionError, TypeError):
        raise InputError(
            f"--measure {name} is unknown. Try P@10, nDCG@10, RR, R@100 or trec_eval's names."
        ) from None
    except subprocess.CalledProcessError:
        raise InputError(f"--measure {name} failed. It needs perl, and grades up to 4.") from None
    return np.array([found.get(number, 0.0) for number in judged])
