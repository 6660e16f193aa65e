"""An outside translator's candidates as one source among others."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.forest.packed import EMPTY_WORD, Forest, ForestBuilder, Names
from mlcl_plugins.clir.forest.programme import edge_scores, infer

# The log odds that the outside translator uses a word, and 1 for each such word.
WEIGHTS = {"Candidates": 1.0, "CandidateWord": 0.0}

_SUREST, _NEGLIGIBLE = 0.9, 0.01


def expected_words(
    forests: Iterable[Forest], names: Names, weights: Weights
) -> Iterator[dict[str, float]]:
    """For each forest, how often its translations use each word, under the translator's weights."""
    vector = np.zeros(0)
    for forest in forests:
        vector = weights.extended(vector, names)
        goal = np.array([forest.num_nodes - 1], np.int32)
        counts = infer(forest, edge_scores(forest, vector), goal, viterbi=False).counts
        uses = np.repeat(counts, np.diff(forest.symbol_start))
        is_word = forest.symbols > EMPTY_WORD
        found: dict[str, float] = defaultdict(float)
        for word, use in zip(forest.symbols[is_word].tolist(), uses[is_word].tolist(), strict=True):
            found[names.words.strings[word]] += use
        yield found


def word_choices(counts: Mapping[str, float], names: Names) -> Forest:
    """For each use of a word, a choice between it and nothing. It joins the sentence's lattice."""
    odds, present = (names.features[name] for name in WEIGHTS)
    builder = ForestBuilder("the outside candidates")
    nodes: list[int] = []
    for word, count in counts.items():
        if count < _NEGLIGIBLE:
            continue
        uses = max(round(count), 1)
        chance = _SUREST * min(count / uses, 1)
        builder.add_edge([names.words[word]], {odds: math.log(chance / (1 - chance)), present: 1})
        builder.add_edge([EMPTY_WORD], {})
        nodes += itertools.repeat(builder.close_node(), uses)
    builder.add_edge(nodes, {})
    builder.close_node()
    return builder.finish()
