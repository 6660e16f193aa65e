"""IBM Model 1 in one direction, with a preference for the diagonal.

Every pass goes word by word rather than sentence by sentence, so that no pair is hashed and
the table is updated in place. The table of the pairs that share a sentence is most of the memory.
"""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.forest.packed import starts

_ITERATIONS = 5
_MAX_PAIRS_IN_DOUBLE = 2**25  # a larger table is kept in single precision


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


class Table(NamedTuple):
    """p(row's word | column's word). Word w has the entries `start[w]:start[w + 1]`."""

    start: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class _Occurrences(NamedTuple):
    """Where each word stands, in the order of the text."""

    start: np.ndarray  # by word
    sentences: np.ndarray
    places: np.ndarray  # within the sentence


class ModelOne:
    """How the words of `given` generate those of `generated`; `sizes` are their vocabularies'."""

    def __init__(self, generated: Texts, given: Texts, sizes: tuple[int, int]) -> None:
        self.frequencies = np.bincount(generated.words, minlength=sizes[0])
        self._unigrams = self.frequencies / max(self.frequencies.sum(), 1)
        self._occurrences = _find_occurrences(generated, starts(self.frequencies))
        self._lengths = np.diff(generated.start)
        self._given, self._given_size = given, sizes[1]

    def _first_table(self) -> Table:
        """At first every word is as likely as its frequency says, whatever it is aligned to."""
        start, columns = _pairs(self._occurrences, self._given, self._given_size)
        precision = np.float64 if len(columns) <= _MAX_PAIRS_IN_DOUBLE else np.float32
        return Table(start, columns, np.repeat(self._unigrams.astype(precision), np.diff(start)))

    def train(self, *, unaligned: float, diagonal: float) -> tuple[Table, np.ndarray]:
        """The table by EM, and how often each generated word is aligned to nothing."""
        table, null = self._first_table(), self._unigrams
        texts = self._occurrences, self._lengths, self._given, self._given_size
        for _ in range(_ITERATIONS):
            alone = _expect(table, null * unaligned / (1 - unaligned), *texts, diagonal)
            _normalise(table, self._given_size)
            null = alone / (alone.sum() + 1e-30)
        return table, alone

    def look_up(
        self, table: Table, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """These entries' values, and how many sentences have both words. `rows` must rise."""
        return _look_up(table, rows, columns, self._occurrences, self._given, self._given_size)


@compiled()
def _find_occurrences(texts: Texts, start: np.ndarray) -> _Occurrences:
    cursors = start.copy()
    sentences, places = np.empty_like(texts.words), np.empty_like(texts.words)
    for sentence in range(len(texts.start) - 1):
        for place, word in enumerate(_sentence(texts, sentence)):
            sentences[cursors[word]], places[cursors[word]] = sentence, place
            cursors[word] += 1
    return _Occurrences(start, sentences, places)


@compiled()
def _sentence(texts: Texts, number: int) -> np.ndarray:
    return texts.words[texts.start[number] : texts.start[number + 1]]


@compiled()
def _pairs(occurrences: _Occurrences, given: Texts, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A table's `start` and `columns`. The first pass only counts, so that nothing is copied."""
    start = np.zeros(len(occurrences.start), np.int64)
    columns = np.empty(0, np.int32)
    for filling in (False, True):
        columns, count = np.empty(start[-1], np.int32), 0
        last_met = np.full(size, -1, np.int32)
        for word in range(len(start) - 1):
            for seen in range(occurrences.start[word], occurrences.start[word + 1]):
                for other in _sentence(given, occurrences.sentences[seen]):
                    if last_met[other] != word:
                        last_met[other] = word
                        if filling:
                            columns[count] = other
                        count += 1
            start[word + 1] = count
    return start, columns


@compiled(fastmath=True)
def _expect(
    table: Table,
    null: np.ndarray,
    occurrences: _Occurrences,
    lengths: np.ndarray,
    given: Texts,
    size: int,
    diagonal: float,
) -> np.ndarray:
    """The E step: the table's values become expected counts. Returns those of the empty word."""
    start, columns, values = table
    probability, collected = np.zeros(size), np.zeros(size)
    alone = np.zeros(len(null))
    shares = np.empty(len(given.words))  # only the pages for the longest sentence are touched
    for word in range(len(null)):
        for at in range(start[word], start[word + 1]):
            probability[columns[at]], collected[columns[at]] = values[at], 0.0
        for seen in range(occurrences.start[word], occurrences.start[word + 1]):
            sentence = occurrences.sentences[seen]
            position = (occurrences.places[seen] + 0.5) / lengths[sentence]
            others = _sentence(given, sentence)
            total, priors = 0.0, 1e-30
            for k in range(len(others)):
                prior = 1 / (1 + diagonal * ((k + 0.5) / len(others) - position) ** 2)
                shares[k] = prior * probability[others[k]]
                total += shares[k]
                priors += prior
            scale = 1 / (total + priors * null[word] + 1e-300)
            alone[word] += priors * null[word] * scale
            for k in range(len(others)):
                collected[others[k]] += shares[k] * scale
        for at in range(start[word], start[word + 1]):
            values[at] = collected[columns[at]]
    return alone


@compiled()
def _normalise(table: Table, size: int) -> None:
    _, columns, values = table
    totals = np.zeros(size)
    for at in range(len(values)):
        totals[columns[at]] += values[at]
    for at in range(len(values)):
        values[at] /= totals[columns[at]] + 1e-30


@compiled()
def _look_up(
    table: Table,
    rows: np.ndarray,
    columns: np.ndarray,
    occurrences: _Occurrences,
    given: Texts,
    size: int,
) -> tuple[np.ndarray, np.ndarray]:
    values, shared = np.empty(len(rows)), np.empty(len(rows))
    value_of, count_of, last_sentence = np.zeros(size), np.zeros(size), np.zeros(size, np.int32)
    for k, word in enumerate(rows):
        if k == 0 or word != rows[k - 1]:
            for at in range(table.start[word], table.start[word + 1]):
                other = table.columns[at]
                value_of[other], count_of[other], last_sentence[other] = table.values[at], 0, -1
            for seen in range(occurrences.start[word], occurrences.start[word + 1]):
                sentence = occurrences.sentences[seen]
                for other in _sentence(given, sentence):
                    count_of[other] += last_sentence[other] != sentence
                    last_sentence[other] = sentence
        values[k], shared[k] = value_of[columns[k]], count_of[columns[k]]
    return values, shared
