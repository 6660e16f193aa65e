"""Word translation probabilities by IBM Model 1, in both directions."""

import itertools
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.forest.packed import starts
from mlcl_plugins.text.analyser import Analyser

_ITERATIONS = 5
_LEAST_PROBABILITY = 0.002
_RARE = 3  # a term seen fewer times may be a compound, and is no part of one
_SHORTEST_PART, _LONGEST_COMPOUND = 3, 40


class Texts(NamedTuple):
    """Sentences of numbered words."""

    start: np.ndarray
    words: np.ndarray

    @classmethod
    def of(cls, sentences: Iterable[Iterable[int]]) -> "Texts":
        start, words = array("q", [0]), array("i")
        for sentence in sentences:
            words.extend(sentence)
            start.append(len(words))
        return cls(np.array(start), np.array(words, np.int32))

    def select(self, keep: np.ndarray) -> "Texts":
        lengths = np.diff(self.start)
        return Texts(starts(lengths[keep]), self.words[np.repeat(keep, lengths)])

    def matrix(self, size: int) -> csr_array:
        """(sentences, words): 1 where a sentence has a word."""
        ones = np.ones(len(self.words), np.float32)
        found = csr_array((ones, self.words, self.start), (len(self.start) - 1, size), copy=True)
        found.sum_duplicates()
        found.data[:] = 1
        return found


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
    width: int,
    unaligned: float,
    diagonal: float,
) -> Lexicon:
    """Train both directions, and keep the translations that both find likely.

    Args:
        width: how many translations of a term to keep.
        unaligned: the prior probability that a word translates nothing on the other side.
        diagonal: how strongly words prefer the same relative position; 0 is plain Model 1.
    """
    together = (source.matrix(len(source_terms)).T @ target.matrix(len(target_words))).tocsr()
    together.sort_indices()
    backward, alone = _train(together, source, target, unaligned, diagonal)
    forward = _train(together.T.tocsr(), target, source, unaligned, diagonal)[0].T.tocsr()
    frequencies = np.bincount(source.words, minlength=len(source_terms))

    rows, kept = _best_entries(forward, backward, width)
    logs = [np.log(matrix.data[kept], dtype=np.float64) for matrix in (forward, backward, together)]
    words = [target_words[word] for word in together.indices[kept].tolist()]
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


def _best_entries(
    forward: csr_array, backward: csr_array, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and the places in the matrices' data, of each row's best entries, best first."""
    likely = np.flatnonzero((forward.data >= _LEAST_PROBABILITY) & (backward.data > 1e-6))
    rows = np.searchsorted(forward.indptr, likely, side="right") - 1
    merit = forward.data[likely] ** 2 * backward.data[likely]
    best_first = likely[np.lexsort((-merit, rows))]
    rank_in_row = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return rows[rank_in_row < width], best_first[rank_in_row < width]


def _train(
    pattern: csr_array, generated: Texts, given: Texts, unaligned: float, diagonal: float
) -> tuple[csr_array, np.ndarray]:
    """p(row | column) by EM, and how often each row's word is aligned to nothing."""
    lengths = np.diff(generated.start)
    sentences = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    positions = (np.arange(len(sentences)) - generated.start[sentences] + 0.5) / lengths[sentences]
    by_word = np.argsort(generated.words, kind="stable")
    frequencies = np.bincount(generated.words, minlength=pattern.shape[0])
    occurrences = starts(frequencies), sentences[by_word], positions[by_word]
    rows, columns = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int32)
    # At first every word is as likely as its frequency says, whatever it is aligned to.
    null = frequencies / max(frequencies.sum(), 1)
    table = np.repeat(null, np.diff(rows))
    for _ in range(_ITERATIONS):
        odds = null * unaligned / (1 - unaligned)
        table, alone = _expect(rows, columns, table, odds, *occurrences, given, diagonal)
        table /= np.bincount(columns, table)[columns] + 1e-30
        null = alone / (alone.sum() + 1e-30)
    return csr_array((table, pattern.indices, pattern.indptr), pattern.shape), alone


@compiled(fastmath=True)
def _expect(
    rows: np.ndarray,
    columns: np.ndarray,
    table: np.ndarray,
    null: np.ndarray,
    start: np.ndarray,
    sentences: np.ndarray,
    positions: np.ndarray,
    given: Texts,
    diagonal: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The E step, word by word rather than sentence by sentence, so that no pair is hashed."""
    size = given.words.max() + 1 if len(given.words) else 0
    probability, collected = np.zeros(size), np.zeros(size)
    counts, alone = np.zeros(len(table)), np.zeros(len(null))
    shares = np.zeros(len(given.words))
    for word in range(len(null)):
        for at in range(rows[word], rows[word + 1]):
            probability[columns[at]], collected[columns[at]] = table[at], 0.0
        for seen in range(start[word], start[word + 1]):
            others = given.words[given.start[sentences[seen]] : given.start[sentences[seen] + 1]]
            total, priors = 0.0, 1e-30
            for k in range(len(others)):
                prior = 1 / (1 + diagonal * ((k + 0.5) / len(others) - positions[seen]) ** 2)
                shares[k] = prior * probability[others[k]]
                total += shares[k]
                priors += prior
            scale = 1 / (total + priors * null[word] + 1e-300)
            alone[word] += priors * null[word] * scale
            for k in range(len(others)):
                collected[others[k]] += shares[k] * scale
        for at in range(rows[word], rows[word + 1]):
            counts[at] = collected[columns[at]]
    return counts, alone
