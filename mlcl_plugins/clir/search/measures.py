"""Retrieval measures as `trec_eval -c` gives them, and a significance test."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from mlcl_plugins.clir.search.collection import Qrels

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
    for name in extra:
        from mlcl_plugins.clir.search.named_measures import named_measure  # slow to load

        if name not in values:
            values |= named_measure(name, qrels, rankings)
    return values


def compare(runs: Mapping[str, Mapping[str, np.ndarray]]) -> dict[str, dict[str, float]]:
    """Each run's values over all queries, with p-values against the first run."""
    first = next(iter(runs.values()))
    rows = {}
    for name, values in runs.items():
        rows[name] = {measure: _summary(measure, each) for measure, each in values.items()}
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


def _summary(measure: str, values: np.ndarray) -> float:
    """Counts are summed. trec_eval gives each query's share of a geometric mean as a log."""
    if measure.startswith(("num_", "Num")):
        return int(values.sum())
    return float(np.exp(values.mean()) if measure.startswith("gm_") else values.mean())


def _discounted_gain(grades: np.ndarray) -> float:
    places = np.flatnonzero(grades > 0)
    return float((grades[places] / np.log2(places + 2)).sum())
