"""The k best derivations, found lazily (Huang and Chiang, 2005, algorithm 3) with a stack."""

import heapq
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.forest.packed import EMPTY_WORD, Forest, Names, make_forest

_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


class Derivations(NamedTuple):
    """Best first; equal scores keep the forest's order."""

    scores: np.ndarray
    word_start: np.ndarray  # (k + 1,)
    word_places: np.ndarray  # indices into the forest's symbols
    edge_start: np.ndarray  # (k + 1,)
    edges: np.ndarray


def k_best(forest: Forest, scores: np.ndarray, k: int, *, unique: bool = True) -> Derivations:
    """With `unique`, a string that has several derivations appears once, as its best one."""
    return Derivations(*_expand(forest, *_search(forest, scores, k, unique)))


def best_texts(forest: Forest, scores: np.ndarray, names: Names, k: int) -> list[tuple[str, float]]:
    """The k best distinct strings, with their scores."""
    found = k_best(forest, scores, k)
    texts = map(names.text, np.split(forest.symbols[found.word_places], found.word_start[1:-1]))
    return list(zip(texts, found.scores.tolist(), strict=True))


def as_list(forest: Forest, found: Derivations) -> Forest:
    """The derivations as an n-best list: one node, and an edge with summed features for each."""
    from scipy.sparse import csr_array

    used, columns = np.unique(forest.feature_ids, return_inverse=True)
    features = csr_array(
        (forest.feature_values, columns, forest.feature_start), (forest.num_edges, len(used))
    )
    edges = csr_array(
        (np.ones(len(found.edges)), found.edges, found.edge_start),
        (len(found.scores), forest.num_edges),
    )
    totals = edges @ features
    return make_forest(
        [0, len(found.scores)],
        found.word_start,
        forest.symbols[found.word_places],
        forest.sources[found.word_places],
        totals.indptr,
        used[totals.indices],
        totals.data,
    )


@compiled()
def _search(forest: Forest, scores: np.ndarray, k: int, unique: bool) -> tuple:
    """A derivation is an edge and, for each of its symbols, the derivation of that child."""
    edge_start, symbol_start, symbols = forest.edge_start, forest.symbol_start, forest.symbols
    num_nodes = len(edge_start) - 1
    # Derivation 0 is the empty one. `rank` is a derivation's place in its node's list.
    edge_of, score_of, first_child, rank = [-1], [0.0], [0], [0]
    digest, power = [np.uint64(0)], [np.uint64(1)]  # a polynomial hash of its words
    children = [0]
    found = [[0][:0] for _ in range(num_nodes)]
    heaps = [[(0.0, 0)][:0] for _ in range(num_nodes)]
    last = np.full(num_nodes, -1)  # taken from the heap; its successors are not yet on it
    seen = {(0, np.uint64(0))}
    seen.clear()

    def offer(node: int, edge: int, first: int) -> None:
        total = scores[edge]
        for at in range(first, len(children)):
            total += score_of[children[at]]
        heapq.heappush(heaps[node], (-total, len(edge_of)))
        edge_of.append(edge)
        score_of.append(total)
        first_child.append(first)
        rank.append(0)
        digest.append(np.uint64(0))
        power.append(np.uint64(1))

    for top in range(num_nodes):
        if edge_start[top] == edge_start[top + 1]:
            found[top].append(0)
        for edge in range(edge_start[top], edge_start[top + 1]):
            first = len(children)
            for at in range(symbol_start[edge], symbol_start[edge + 1]):
                children.append(found[~symbols[at]][0] if symbols[at] < 0 else 0)
            offer(top, edge, first)
        wanted = [(top, k if top == num_nodes - 1 else 1)]
        while wanted:
            node, count = wanted[-1]
            if len(found[node]) >= count or (last[node] < 0 and not heaps[node]):
                wanted.pop()
            elif last[node] < 0:
                taken = last[node] = heapq.heappop(heaps[node])[1]
                begin = symbol_start[edge_of[taken]]
                for at in range(begin, symbol_start[edge_of[taken] + 1]):
                    if symbols[at] < 0:
                        child = children[first_child[taken] + at - begin]
                        digest[taken] = digest[taken] * power[child] + digest[child]
                        power[taken] *= power[child]
                    elif symbols[at] != EMPTY_WORD:
                        digest[taken] = digest[taken] * _HASH_BASE + np.uint64(symbols[at])
                        power[taken] *= _HASH_BASE
                if not (unique and (node, digest[taken]) in seen):
                    seen.add((node, digest[taken]))
                    rank[taken] = len(found[node])
                    found[node].append(taken)
            else:
                # Advancing a child only while all later ones are at rank 0 reaches each once.
                edge, first = edge_of[last[node]], first_child[last[node]]
                begin, width = symbol_start[edge], symbol_start[edge + 1] - symbol_start[edge]
                lowest, depth = width - 1, len(wanted)
                while lowest > 0 and rank[children[first + lowest]] == 0:
                    lowest -= 1
                places = [p for p in range(max(lowest, 0), width) if symbols[begin + p] < 0]
                for place in places:
                    tail, needed = -1 - symbols[begin + place], rank[children[first + place]] + 2
                    if len(found[tail]) < needed and (last[tail] >= 0 or len(heaps[tail]) > 0):
                        wanted.append((tail, needed))
                if len(wanted) > depth:
                    continue
                for place in places:
                    tail, following = ~symbols[begin + place], rank[children[first + place]] + 1
                    if following < len(found[tail]):
                        copy = len(children)
                        for at in range(first, first + width):
                            children.append(children[at])
                        children[copy + place] = found[tail][following]
                        offer(node, edge, copy)
                last[node] = -1
    return (
        np.array(found[-1]),
        np.array(score_of),
        np.array(edge_of),
        np.array(first_child),
        np.array(children),
    )


@compiled()
def _expand(
    forest: Forest,
    best: np.ndarray,
    score_of: np.ndarray,
    edge_of: np.ndarray,
    first_child: np.ndarray,
    children: np.ndarray,
) -> tuple:
    symbol_start, symbols = forest.symbol_start, forest.symbols
    word_start, edge_start, places, edges = [0], [0], [0][:0], [0][:0]
    for derivation in best:
        stack = [derivation]  # a derivation, or ~place for a word
        while stack:
            item = stack.pop()
            if item < 0:
                places.append(~item)
            elif item > 0:
                edges.append(edge_of[item])
                begin = symbol_start[edge_of[item]]
                for at in range(symbol_start[edge_of[item] + 1] - 1, begin - 1, -1):
                    is_child = symbols[at] < 0
                    stack.append(children[first_child[item] + at - begin] if is_child else ~at)
        word_start.append(len(places))
        edge_start.append(len(edges))
    return (
        score_of[best],
        np.array(word_start),
        np.array(places),
        np.array(edge_start),
        np.array(edges),
    )
