"""What the calibrators train on: true levels for rated pairs, weak levels for the rest.

The weak levels follow Table 1: another query's response (L1), an echo of the query (L2), a
universal response (L3), and the true response (L4, or L5 when it is informative).
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from mlcl_plugins.dialog.calibrator.echo_negatives import RareWords, echo_of
from mlcl_plugins.dialog.data.history import latest_turns
from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged, surprisal
from mlcl_plugins.files.errors import InputError

L1, L2, L3, L4, L5 = 0.0, 0.25, 0.5, 0.75, 1.0
_UNIVERSAL_RESPONSES = 100
_GRAFTED = 0.5  # with more, and the echoes, a shared word would count against a response


@dataclass
class Contrasts:
    """A batch: responses, each to one of the queries, and what is known of their order."""

    queries: list[np.ndarray] = field(default_factory=list)
    folds: list[int] = field(default_factory=list)
    responses: list[np.ndarray] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    levels: list[float] = field(default_factory=list)  # Eq. 5; NaN where there is none
    sampled: list[tuple[int, int]] = field(default_factory=list)  # Eq. 4: (true, false)
    ranked: list[tuple[int, int]] = field(default_factory=list)  # Eq. 6: (better, worse)
    unfit: list[int] = field(default_factory=list)  # Eq. 4: further false ones
    rows: list[tuple[int, int]] = field(default_factory=list)  # the pairs that `sampled` is from

    def ask(self, pairs: Pairs, row: int) -> None:
        self.queries.append(pairs.queries[row])
        self.folds.append(pairs.folds(row))

    def answer(
        self, response: np.ndarray, level: float = math.nan, *, to: int | None = None
    ) -> int:
        """Add a response, by default to the latest query, and return its place."""
        self.responses.append(response)
        self.owners.append(len(self.queries) - 1 if to is None else to)
        self.levels.append(level)
        return len(self.responses) - 1


class LevelSampler:
    """Builds contrasts around each pair. Both sides of `pairs` use one vocabulary.

    Args:
        quality: (pairs,) in [0, 1], or NaN where unrated.
        counts: (vocabulary,) token counts in the training set.
        rejected: for each pair, a response that people found worse, or else no tokens.
        partial_echoes: give shared words no credit. Echoes, also partial and reworded ones, are
            then at L1, and a false response often borrows the words that the true one does.
    """

    def __init__(
        self,
        pairs: Pairs,
        quality: np.ndarray,
        counts: np.ndarray,
        *,
        name: str,
        rejected: Ragged | None = None,
        partial_echoes: bool = False,
    ) -> None:
        self._rare_words = RareWords(counts) if partial_echoes else None
        self._rejected = rejected
        self._pairs = pairs
        self._quality = quality
        self._query_keys = pairs.queries.row_keys()
        self._response_keys = pairs.responses.row_keys()
        if len(np.unique(self._query_keys)) < 2:
            raise InputError(
                f"{name} has one distinct query, and negatives come from other queries. Add pairs."
            )
        self._rated = np.flatnonzero(~np.isnan(quality))
        self._rated_by_query: dict[int, list[int]] = defaultdict(list)
        keys, sizes = np.unique(self._query_keys[self._rated], return_counts=True)
        for row in self._rated[np.isin(self._query_keys[self._rated], keys[sizes > 1])]:
            self._rated_by_query[self._query_keys[row]].append(row)

        surprise = surprisal(counts)
        information = np.array([surprise[response].sum() for response in pairs.responses])
        self._universal = self._most_universal(information)
        self._weak = np.where(information > np.median(information), L5, L4)
        self._weak[np.isin(self._response_keys, self._response_keys[self._universal])] = L3

    def contrasts(self, rows: list[int], *, seed: tuple[int, ...]) -> Contrasts:
        """Each row's draws depend on the row and the seed alone, never on the batch."""
        batch = Contrasts()
        for row in rows:
            random = np.random.default_rng((*seed, row))
            rated = not math.isnan(self._quality[row])
            other = self._negative(row, random)
            batch.ask(self._pairs, row)
            level = self._quality[row] if rated else self._weak[row]
            true = batch.answer(self._pairs.responses[row], level)
            false = batch.answer(self._false(row, other, random), math.nan if rated else L1)
            batch.sampled.append((true, false))
            batch.rows.append((row, other))
            if self._rejected is not None and self._rejected.sizes[row]:
                batch.ranked.append((true, batch.answer(self._rejected[row])))
            if self._rare_words:
                self._add_echo(batch, row, true, other, random)
            if rated:
                self._add_rated(batch, row, true, false, random)
            else:
                self._add_weak(batch, row, true, false, random)
        return batch

    def _false(self, row: int, other: int, random: np.random.Generator) -> np.ndarray:
        response = self._pairs.responses[other]
        if self._rare_words is None or random.random() >= _GRAFTED:
            return response
        borrowed = self._rare_words.shared(self._pairs.queries[row], self._pairs.responses[row])
        return self._rare_words.grafted(response, borrowed, random)

    def _add_echo(
        self, batch: Contrasts, row: int, true: int, other: int, random: np.random.Generator
    ) -> None:
        query = latest_turns(self._pairs.queries[row])
        echo = batch.answer(echo_of(query, self._pairs.responses[other], random), L1)
        batch.unfit.append(echo)
        if batch.levels[true] > L2:
            batch.ranked.append((true, echo))

    def _add_weak(
        self, batch: Contrasts, row: int, true: int, false: int, random: np.random.Generator
    ) -> None:
        low = false
        if self._rare_words is None:
            words = latest_turns(self._pairs.queries[row])[:-1]
            start = random.integers(len(words) // 2 + 1)
            low = batch.answer(np.append(words[start:], EOS), L2)
            batch.ranked.append((low, false))
        if self._weak[row] == L3:
            batch.ranked.append((true, low))
        else:
            universal = batch.answer(
                self._pairs.responses[self._universal[random.integers(len(self._universal))]], L3
            )
            batch.ranked += [(universal, low), (true, universal)]

    def _add_rated(
        self, batch: Contrasts, row: int, true: int, false: int, random: np.random.Generator
    ) -> None:
        level = self._quality[row]
        rivals = self._rated_by_query.get(self._query_keys[row], [])
        lower = [other for other in rivals if _step(self._quality[other]) < _step(level)]
        if lower:
            adjacent = max(_step(self._quality[other]) for other in lower)
            lower = [other for other in lower if _step(self._quality[other]) == adjacent]
            # A query such as "hi" has thousands of responses; later epochs reach the others.
            for other in random.permutation(lower)[:8]:
                batch.ranked.append((true, batch.answer(self._pairs.responses[other])))
            return
        # Public corpora seldom rate two responses to one query, so compare across queries.
        if _step(level) >= _step(L3):
            batch.ranked.append((true, false))
        for other in random.choice(self._rated, 8):
            if _step(self._quality[other]) != _step(level):
                batch.ask(self._pairs, other)
                rival = batch.answer(self._pairs.responses[other])
                batch.ranked.append(
                    (true, rival) if level > self._quality[other] else (rival, true)
                )
                return

    def _negative(self, row: int, random: np.random.Generator) -> int:
        """A response to another query and, where there is one, with other words."""
        for other in random.integers(len(self._pairs), size=16):
            if (
                self._query_keys[other] != self._query_keys[row]
                and self._response_keys[other] != self._response_keys[row]
            ):
                return int(other)
        return int(random.choice(np.flatnonzero(self._query_keys != self._query_keys[row])))

    def _most_universal(self, information: np.ndarray) -> np.ndarray:
        """The responses given to the most queries; among equals, those that say the least."""
        distinct = np.unique(np.stack([self._response_keys, self._query_keys]), axis=1)[0]
        _, queries = np.unique(distinct, return_counts=True)
        _, rows = np.unique(self._response_keys, return_index=True)
        count = max(min(_UNIVERSAL_RESPONSES, len(rows) // 50), 1)
        return rows[np.lexsort((information[rows], -queries))[:count]]


def _step(quality: float) -> int:
    """The nearest of the five levels, from 0."""
    return int(quality * 4 + 0.5)
