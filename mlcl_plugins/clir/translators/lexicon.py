"""Word translation probabilities by IBM Model 1, in both directions."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlcl_plugins.clir.translators.model_one import ModelOne, Texts
from mlcl_plugins.text.analyser import Analyser

_LEAST_PROBABILITY = 0.002
_ENTRIES_AT_ONCE = 2**20  # a mask of the whole table would add an eighth to its memory
_RARE = 3  # a term seen fewer times may be a compound, and is no part of one
_SHORTEST_PART, _LONGEST_COMPOUND = 3, 40


@dataclass(frozen=True)
class Lexicon:
    """Plain values, so that it can be stored as JSON.

    Args:
        entries: for a source term f, rows of (word e, ln p(e|f), ln p(f|e), ln of the number of
            sentence pairs that have both), best first.
        frequencies: how often each source term was seen.
        deletions: for a source term, the log of how often it translates nothing.
    """

    entries: dict[str, list[tuple[str, float, float, float]]]
    frequencies: dict[str, int]
    deletions: dict[str, float]

    def compound_parts(self, word: str, analyser: Analyser) -> list[str]:
        """The terms of a rare word's two commonest halves, as Holz and Bank of Holzbank."""
        frequency = self.frequencies.get
        if frequency(analyser.term(word), 0) >= _RARE or len(word) > _LONGEST_COMPOUND:
            return []
        cuts = range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1) if word.isalpha() else ()
        splits = [[analyser.term(word[:cut]), analyser.term(word[cut:])] for cut in cuts]
        splits = [halves for halves in splits if all(frequency(h, 0) >= _RARE for h in halves)]
        return max(splits, key=lambda h: frequency(h[0], 0) * frequency(h[1], 0), default=[])


def learn_lexicon(
    source: Texts,
    target: Texts,
    source_terms: Sequence[str],
    target_words: Sequence[str],
    *,
    width: int = 20,
    unaligned: float = 0.1,
    diagonal: float = 30,
) -> Lexicon:
    """Train both directions, and keep the translations that both find likely.

    Args:
        width: how many translations of a term to keep.
        unaligned: the prior probability that a word translates nothing on the other side.
        diagonal: how strongly words prefer the same relative position; 0 is plain Model 1.
    """
    sizes = len(source_terms), len(target_words)
    # One table at a time: all but the likely entries of the first go before the second is made.
    rows, columns, forward = _likely_entries(
        ModelOne(target, source, sizes[::-1]), unaligned, diagonal
    )
    model = ModelOne(source, target, sizes)
    table, alone = model.train(unaligned=unaligned, diagonal=diagonal)
    backward, together = model.look_up(table, rows, columns)
    del table
    kept = _best_entries(rows, forward, backward, width)
    rows, frequencies = rows[kept], model.frequencies
    logs = [np.log(values[kept], dtype=np.float64) for values in (forward, backward, together)]
    words = [target_words[word] for word in columns[kept].tolist()]
    listed = zip(words, *(column.round(3).tolist() for column in logs), strict=True)
    seen = np.flatnonzero(frequencies).tolist()
    deletions = np.log((alone + 0.01) / (frequencies + 1)).round(3)
    return Lexicon(
        {
            source_terms[row]: list(itertools.islice(listed, size))
            for row, size in enumerate(np.bincount(rows).tolist())
            if size
        },
        {source_terms[term]: int(frequencies[term]) for term in seen},
        {source_terms[term]: float(deletions[term]) for term in seen},
    )


def _likely_entries(
    model: ModelOne, unaligned: float, diagonal: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Source terms f in rising order, target words e, and p(e|f)."""
    table, _ = model.train(unaligned=unaligned, diagonal=diagonal)
    likely = np.concatenate(
        [
            at + np.flatnonzero(table.values[at : at + _ENTRIES_AT_ONCE] >= _LEAST_PROBABILITY)
            for at in range(0, len(table.values) + 1, _ENTRIES_AT_ONCE)
        ]
    )
    likely = likely[np.argsort(table.columns[likely], kind="stable")]
    words = np.searchsorted(table.start, likely, side="right") - 1
    return table.columns[likely], words.astype(np.int32), table.values[likely]


def _best_entries(
    rows: np.ndarray, forward: np.ndarray, backward: np.ndarray, width: int
) -> np.ndarray:
    """The places of each row's best entries, best first."""
    possible = np.flatnonzero(backward > 1e-6)
    rows = rows[possible]
    merit = forward[possible] ** 2 * backward[possible]
    rank_in_row = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return possible[np.lexsort((-merit, rows))][rank_in_row < width]
