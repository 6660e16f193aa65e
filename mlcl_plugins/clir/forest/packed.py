"""One packed forest for n-best lists, lattices and hypergraphs."""

import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlcl_plugins.files.errors import InputError

EMPTY_WORD = 0  # the id of "", which a translation leaves out
UNALIGNED = -1
MAX_FOREST_ENTRIES = 20_000_000  # nodes, edges, symbols and feature values of one sentence


class Forest(NamedTuple):
    """A hypergraph in flat arrays. Children precede parents, and the last node is the goal.

    Node v owns the edges `edge_start[v]:edge_start[v + 1]`, and an edge owns its symbols and
    features likewise. A node without edges has one derivation, which is empty. An n-best list
    is one node with n edges; a lattice's edges each have one child.
    """

    edge_start: np.ndarray  # (nodes + 1,)
    symbol_start: np.ndarray  # (edges + 1,)
    symbols: np.ndarray  # a word's id, or ~node for a child
    sources: np.ndarray  # beside each word, the id of the source text that it translates
    feature_start: np.ndarray  # (edges + 1,)
    feature_ids: np.ndarray
    feature_values: np.ndarray  # float32; all the other arrays are int32

    @property
    def num_nodes(self) -> int:
        return len(self.edge_start) - 1

    @property
    def num_edges(self) -> int:
        return len(self.symbol_start) - 1


def make_forest(*arrays: Sequence | np.ndarray) -> Forest:
    """A forest of the types that the compiled code expects."""
    *integers, values = arrays
    return Forest._make(
        [*(np.asarray(part, np.int32) for part in integers), np.asarray(values, np.float32)]
    )


def empty_forest() -> Forest:
    return make_forest([0, 0], [0], [], [], [0], [], [])


def starts(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where consecutive runs of these lengths begin, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.asarray(lengths, np.int64).cumsum(out=offsets[1:])
    return offsets


class Vocabulary(dict[str, int]):
    """Numbers strings as they come: `vocabulary[text]` adds a new one, and `get` does not."""

    def __init__(self, strings: Iterable[str] = ()) -> None:
        self.strings = list(strings)
        super().__init__(zip(self.strings, range(len(self.strings)), strict=True))

    def __missing__(self, text: str) -> int:
        self[text] = len(self.strings)
        self.strings.append(text)
        return self[text]

    def extend(self, strings: Iterable[str]) -> None:
        for text in strings:
            self[text]


@dataclass
class Names:
    """What the numbers in a set of forests stand for."""

    words: Vocabulary = field(default_factory=lambda: Vocabulary([""]))
    features: Vocabulary = field(default_factory=Vocabulary)
    vectors: dict[str, int] = field(default_factory=dict)  # Moses labels, and their lengths

    def text(self, words: np.ndarray) -> str:
        return " ".join(self.words.strings[word] for word in words.tolist() if word != EMPTY_WORD)


class ForestBuilder:
    """Add a node's edges, then close the node."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._edge_start, self._symbol_start, self._feature_start = (
            array("i", [0]) for _ in range(3)
        )
        self._symbols, self._sources, self._feature_ids = (array("i") for _ in range(3))
        self._feature_values = array("f")

    @property
    def num_nodes(self) -> int:
        return len(self._edge_start) - 1

    def add_edge(
        self, symbols: list[int], features: dict[int, float], sources: list[int] | None = None
    ) -> None:
        self._symbols.extend(symbols)
        self._sources.extend(sources or [UNALIGNED] * len(symbols))
        self._feature_ids.extend(features)
        self._feature_values.extend(features.values())
        self._symbol_start.append(len(self._symbols))
        self._feature_start.append(len(self._feature_ids))
        self._check_size()

    def close_node(self) -> int:
        """Return the symbol by which later edges name this node as a child."""
        self._edge_start.append(len(self._symbol_start) - 1)
        self._check_size()
        return ~(self.num_nodes - 1)

    def finish(self) -> Forest:
        forest = make_forest(
            self._edge_start,
            self._symbol_start,
            self._symbols,
            self._sources,
            self._feature_start,
            self._feature_ids,
            self._feature_values,
        )
        if not np.isfinite(forest.feature_values).all():
            raise InputError(
                f"{self._place}: this sentence has a feature value that is not finite, or "
                "beyond 1e38. Correct it."
            )
        return forest

    def _check_size(self) -> None:
        parts = len(self._edge_start) + len(self._symbol_start)
        if parts + len(self._symbols) + len(self._feature_ids) > MAX_FOREST_ENTRIES:
            raise InputError(
                f"{self._place}: this sentence's forest has more than {MAX_FOREST_ENTRIES:,} "
                "entries. Prune it in the decoder."
            )


def concatenate(forests: Sequence[Forest]) -> tuple[Forest, np.ndarray]:
    """The forests side by side in one set of arrays, and the goal node of each."""
    if len(forests) == 1:
        return forests[0], np.array([forests[0].num_nodes - 1], np.int32)
    edge_start, symbol_start, symbols, sources, feature_start, ids, values = zip(
        *forests, strict=True
    )
    first_nodes = starts([forest.num_nodes for forest in forests]).astype(np.int32)
    joined = np.concatenate(symbols)
    joined -= first_nodes[:-1].repeat([len(part) for part in symbols]) * (joined < 0)
    whole = Forest(
        _continue_offsets(edge_start),
        _continue_offsets(symbol_start),
        joined,
        np.concatenate(sources),
        _continue_offsets(feature_start),
        np.concatenate(ids),
        np.concatenate(values),
    )
    return whole, first_nodes[1:] - 1


def chain(forests: Sequence[Forest], order: Sequence[int] | None = None) -> Forest:
    """The forest of one translation from each forest, joined. `order` may repeat a forest."""
    if not forests:
        return empty_forest()
    top = make_forest([0, 1], [0, 0], [], [], [0, 0], [], [])
    whole, goals = concatenate([*forests, top])
    children = ~(goals[:-1] if order is None else goals[list(order)])
    whole.symbol_start[-1] += len(children)
    return whole._replace(
        symbols=np.concatenate([whole.symbols, children]),
        sources=np.concatenate([whole.sources, np.full_like(children, UNALIGNED)]),
    )


def by_query(
    ids: Sequence[str], sentences: Sequence[str], forests: Iterable[Forest]
) -> Iterator[tuple[str, list[str], list[Forest]]]:
    """Group adjacent sentences that have the same query id."""
    rows = zip(ids, sentences, forests, strict=True)
    for query, group in itertools.groupby(rows, key=lambda row: row[0]):
        _, texts, own = zip(*group, strict=True)
        yield query, list(texts), list(own)


def _continue_offsets(parts: Sequence[np.ndarray]) -> np.ndarray:
    joined = np.concatenate([parts[0][:1]] + [part[1:] for part in parts])
    shifts = itertools.accumulate([part.item(-1) for part in parts[:-1]], initial=0)
    joined[1:] += np.fromiter(shifts, np.int32).repeat([len(part) - 1 for part in parts])
    return joined
