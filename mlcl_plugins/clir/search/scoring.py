"""How the BM25 values of a query's terms add up to a document's score.

value(t, d) = bm25(t, d) + title · bm25(t, d's title) + opening · bm25(t, d's opening)

The translations of one query word form a group. As in Lucene's `dis_max`, the one with the highest
weight(t) · value(t, d) counts in full, and each of the others times `tie_breaker`.

weight(t) = count(t)^count_power / ambiguity(t's group)^ambiguity_power, where count is expected
over the translations, and a group's ambiguity is Σ count^count_power / (Σ count)^count_power.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

FIELDS = ("title", "opening")
OPENING_TERMS = 80  # the opening has so many of the title's first terms, and of the text's

_TINY = 1e-30  # for a group that no translation uses


class Scoring(NamedTuple):
    """The defaults are a plain sum of BM25 values, which is the poster's scoring."""

    # A checkpoint holds factors for the last values, so a new one goes first.
    ambiguity_power: float = 0.0
    title: float = 0.0
    opening: float = 0.0
    tie_breaker: float = 1.0
    count_power: float = 1.0  # of a term's expected count in the translations

    @property
    def field_weights(self) -> tuple[float, float]:
        return self.title, self.opening

    def scaled(self, factors: Sequence[Any]) -> "Scoring":
        """The last values, each times its factor, which may be a tensor.

        Of the tie breaker, the odds are scaled, so that it stays below 1.
        """
        ambiguity, title, opening, odds, power = [1.0] * (len(self) - len(factors)) + list(factors)
        tie = self.tie_breaker
        return Scoring(
            self.ambiguity_power * ambiguity,
            self.title * title,
            self.opening * opening,
            tie * odds / (tie * odds + (1 - tie)),
            self.count_power * power,
        )

    def term_weights(self, counts: Any, group_total: Callable[[Any], Any]) -> Any:
        """(terms,) from their expected counts, as an array or a tensor.

        A power below 1 lets an unlikely translation stand in for the likeliest. But it also gives
        a vague word, with many translations, more say than a name. The ambiguity takes some back.

        Args:
            group_total: from a value for each term to the sum over each term's group.
        """
        powered = counts**self.count_power
        if not self.ambiguity_power:
            return powered
        unambiguous = (group_total(counts) + _TINY) ** self.count_power
        return powered * (unambiguous / (group_total(powered) + _TINY)) ** self.ambiguity_power

    def counted(
        self, scores: Mapping[str, float], groups: Mapping[str, Hashable]
    ) -> dict[str, float]:
        """What each word adds to a document's score, from what it would score there alone."""
        best = {groups.get(word, word): word for word in sorted(scores, key=scores.__getitem__)}
        return {
            word: score if best[groups.get(word, word)] == word else self.tie_breaker * score
            for word, score in scores.items()
        }


PLAIN = Scoring()
# The default of a mixture, before tuning.
STRUCTURED = Scoring(title=0.25, opening=0.5, tie_breaker=0.3, ambiguity_power=0.3, count_power=0.5)
