"""The dynamic programme over a forest: one pass up, one pass down, and no recursion.

Scores are natural logs, and higher is better. A derivation's score is the sum over its edges.
"""

import math
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.forest.packed import Forest

_MAX_COUNT = 10**4000  # Python prints no longer integer


class Inference(NamedTuple):
    inside: np.ndarray  # (nodes,) the best score, or the log of the summed probabilities
    choices: np.ndarray  # (edges,) the chance that an edge is taken, given its node
    counts: np.ndarray  # (edges,) how often an edge is used, in expectation


def infer(forest: Forest, scores: np.ndarray, goals: np.ndarray, *, viterbi: bool) -> Inference:
    """Viterbi (counts of the best derivation; the first wins a tie) or inside-outside."""
    return Inference._make(_both_passes(forest, scores, goals, viterbi))


@compiled()
def _both_passes(forest: Forest, scores: np.ndarray, goals: np.ndarray, viterbi: bool) -> tuple:
    """One call, since handing a small forest to numba takes longer than a pass over it."""
    inside, choices = _upward(forest, scores, viterbi)
    return inside, choices, _downward(forest, choices, goals)


@compiled()
def edge_scores(forest: Forest, weights: np.ndarray) -> np.ndarray:
    """w · h for each edge."""
    start, ids, values = forest.feature_start, forest.feature_ids, forest.feature_values
    scores = np.zeros(len(start) - 1)
    for edge in range(len(scores)):
        for at in range(start[edge], start[edge + 1]):
            scores[edge] += weights[ids[at]] * values[at]
    return scores


@compiled()
def feature_totals(forest: Forest, counts: np.ndarray, size: int) -> np.ndarray:
    """The sum over edges of count times h: the transpose of `edge_scores`."""
    start, ids, values = forest.feature_start, forest.feature_ids, forest.feature_values
    totals = np.zeros(size)
    for edge in range(len(counts)):
        if counts[edge] != 0:
            for at in range(start[edge], start[edge + 1]):
                totals[ids[at]] += counts[edge] * values[at]
    return totals


@compiled()
def _upward(forest: Forest, scores: np.ndarray, viterbi: bool) -> tuple[np.ndarray, np.ndarray]:
    edge_start, symbol_start, symbols = forest.edge_start, forest.symbol_start, forest.symbols
    inside = np.zeros(len(edge_start) - 1)
    choices = np.zeros(len(scores))
    for node in range(len(inside)):
        first, last = edge_start[node], edge_start[node + 1]
        if first == last:
            continue
        best = first
        for edge in range(first, last):
            total = scores[edge]
            for at in range(symbol_start[edge], symbol_start[edge + 1]):
                if symbols[at] < 0:
                    total += inside[~symbols[at]]
            choices[edge] = total
            if total > choices[best]:
                best = edge
        inside[node] = choices[best]
        if viterbi or last - first == 1:
            for edge in range(first, last):
                choices[edge] = edge == best
            continue
        mass = 0.0
        for edge in range(first, last):
            choices[edge] = math.exp(choices[edge] - inside[node])
            mass += choices[edge]
        for edge in range(first, last):
            choices[edge] /= mass
        inside[node] += math.log(mass)
    return inside, choices


@compiled()
def _downward(forest: Forest, choices: np.ndarray, goals: np.ndarray) -> np.ndarray:
    edge_start, symbol_start, symbols = forest.edge_start, forest.symbol_start, forest.symbols
    visits = np.zeros(len(edge_start) - 1)
    for goal in goals:
        visits[goal] = 1.0
    counts = np.zeros(len(choices))
    for node in range(len(visits) - 1, -1, -1):
        if visits[node] == 0:
            continue
        for edge in range(edge_start[node], edge_start[node + 1]):
            counts[edge] = visits[node] * choices[edge]
            for at in range(symbol_start[edge], symbol_start[edge + 1]):
                if symbols[at] < 0:
                    visits[~symbols[at]] += counts[edge]
    return counts


@compiled()
def covariances(forest: Forest, inference: Inference, rewards: np.ndarray) -> np.ndarray:
    """The gradient of sum(counts * rewards) with respect to the edge scores.

    That is each edge's covariance with a derivation's total reward. The counts' Jacobian is
    symmetric, so we differentiate both passes of inside-outside in the direction `rewards`.
    """
    edge_start, symbol_start, symbols = forest.edge_start, forest.symbol_start, forest.symbols
    choices, counts = inference.choices, inference.counts
    below = rewards.copy()  # the expected reward of an edge and all under it
    expected = np.zeros(len(edge_start) - 1)
    for node in range(len(expected)):
        for edge in range(edge_start[node], edge_start[node + 1]):
            for at in range(symbol_start[edge], symbol_start[edge + 1]):
                if symbols[at] < 0:
                    below[edge] += expected[~symbols[at]]
            expected[node] += choices[edge] * below[edge]
    visits = np.zeros(len(expected))
    gradient = np.zeros(len(rewards))
    for node in range(len(expected) - 1, -1, -1):
        for edge in range(edge_start[node], edge_start[node + 1]):
            advantage = below[edge] - expected[node]
            gradient[edge] = visits[node] * choices[edge] + counts[edge] * advantage
            for at in range(symbol_start[edge], symbol_start[edge + 1]):
                if symbols[at] < 0:
                    visits[~symbols[at]] += gradient[edge]
    return gradient


def log_partition(forest: Forest, scores: np.ndarray) -> float:
    return float(_upward(forest, scores, False)[0][-1])


def longest_derivation(forest: Forest) -> float:
    """The most symbols and edges in any node's derivation. Shared children can double it."""
    return float(_upward(forest, np.diff(forest.symbol_start) + 1.0, True)[0].max())


def count_derivations(forest: Forest) -> int:
    """Exact, in Python's integers, since real forests overflow 64 bits."""
    edge_start, symbol_start, symbols = (part.tolist() for part in forest[:3])
    counts: list[int] = []
    for node in range(forest.num_nodes):
        total = 0
        for edge in range(edge_start[node], edge_start[node + 1]):
            product = 1
            for symbol in symbols[symbol_start[edge] : symbol_start[edge + 1]]:
                if symbol < 0:
                    product = min(product * counts[~symbol], _MAX_COUNT)
            total += product
        counts.append(min(total, _MAX_COUNT) or 1)
    return counts[-1]
