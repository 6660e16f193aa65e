"""What a pretrained calibrator is fitted on: exchanges, their levels and their order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlcl_plugins.dialog.calibrator.levels import L1, L2, L3, L4, L5
from mlcl_plugins.dialog.calibrator.losses import MARGIN
from mlcl_plugins.dialog.calibrator.pretrained.negatives import negatives
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.dialog.data.trainable import why_untrainable
from mlcl_plugins.dialog.data.turns import ChatPair

MOST_CONTEXTS = 2000  # that get wrong responses; each costs about twice its own features
_TRUE = (L4 + L5) / 2  # the weak level of an unrated true response
_WEAK = {"swapped": L1, "misplaced": L2, "garbled": L2, "curt": L3, "insulting": L1}
_JUDGED_WEIGHT = 12.0  # where a weak level has 1
_RIVALS = 2
_LEAST_DIALOGUES = 10


class RatedPair(NamedTuple):
    exchange: Exchange
    dialogue: str  # pairs of one dialogue are held out together
    quality: float = math.nan  # in [0, 1]; NaN where unrated
    rejected: str | None = None  # a worse response to the same context

    @classmethod
    def of(cls, pair: ChatPair, quality: float) -> "RatedPair":
        """Without a dialogue id, the query stands for one."""
        return cls(pair.texts, pair.dialogue or pair.query, quality, pair.rejected)

    @property
    def is_judged(self) -> bool:
        return self.rejected is not None or not math.isnan(self.quality)


@dataclass(frozen=True)
class Examples:
    """The given pairs come first, in order. The last three are (n, 2) places in `exchanges`."""

    exchanges: list[Exchange]
    owners: np.ndarray  # the given pair whose context each exchange has
    dialogues: np.ndarray  # numbered from 0
    ratings: np.ndarray  # people's; NaN where there is none
    levels: np.ndarray  # Eq. 5: the ratings, or else weak levels; NaN where there is neither
    sound: np.ndarray  # places of the given pairs that are not rated below the middle
    insults: np.ndarray  # places
    sampled: np.ndarray  # Eq. 4: (true, wrong)
    preferred: np.ndarray  # people's: (chosen, rejected)
    ranked: np.ndarray  # Eq. 6: (better, worse)

    @property
    def weights(self) -> np.ndarray:
        """In Eq. 5. A true response balances its wrong ones, and a rating outweighs weak levels."""
        is_given = self.owners == np.arange(len(self.owners))
        weights = np.where(np.isnan(self.ratings), 1.0 + is_given, _JUDGED_WEIGHT)
        weights[self.preferred] = _JUDGED_WEIGHT
        return weights


def why_unfittable(pairs: Sequence[RatedPair]) -> str | None:
    """The cause and the remedy, where heads cannot be both fitted and checked."""
    if (count := len({pair.dialogue for pair in pairs})) < _LEAST_DIALOGUES:
        return (
            f"the pairs are from {count} of the {_LEAST_DIALOGUES} dialogues that it takes to hold "
            "some out. Add pairs, or use the calibrator `default`."
        )
    ratings = {pair.quality for pair in pairs if not math.isnan(pair.quality)}
    if len(ratings) == 1 and not any(math.isnan(pair.quality) or pair.rejected for pair in pairs):
        return "every pair has the same rating. Add pairs that are rated otherwise."
    return why_untrainable((p.exchange.query.split(), p.exchange.response.split()) for p in pairs)


def thinned(pairs: Sequence[RatedPair], *, most: int = MOST_CONTEXTS) -> list[RatedPair]:
    """All that people judged, and enough of the rest to make `most` pairs."""
    rest = [place for place, pair in enumerate(pairs) if not pair.is_judged]
    kept = set(_evenly(rest, max(most - len(pairs) + len(rest), 0)))
    return [pair for place, pair in enumerate(pairs) if pair.is_judged or place in kept]


def examples_of(pairs: Sequence[RatedPair], *, most: int = MOST_CONTEXTS) -> Examples:
    """Up to `most` sound pairs, the unrated ones first, get wrong responses to stand against."""
    exchanges, owners = [pair.exchange for pair in pairs], list(range(len(pairs)))
    ratings = np.array([pair.quality for pair in pairs])
    levels = np.where(np.isnan(ratings), _TRUE, ratings).tolist()

    def answer(owner: int, response: str, level: float) -> tuple[int, int]:
        exchanges.append(pairs[owner].exchange._replace(response=response))
        owners.append(owner)
        levels.append(level)
        return owner, len(exchanges) - 1

    chosen = _evenly(np.flatnonzero(np.isnan(ratings)).tolist(), most)
    chosen += _evenly(np.flatnonzero(ratings >= L3).tolist(), most - len(chosen))
    sampled, insults = [], []
    for wrong in negatives([exchanges[n] for n in chosen], [pairs[n].dialogue for n in chosen]):
        owner = chosen[wrong.owner]
        # People's ratings say best how bad a misfit is, but few logs hold an insult to rate.
        is_weak = not pairs[owner].is_judged or wrong.kind == "insulting"
        sampled.append(answer(owner, wrong.response, _WEAK[wrong.kind] if is_weak else math.nan))
        insults += [sampled[-1][1]] if wrong.kind == "insulting" else []
    preferred = [
        answer(owner, pair.rejected, max(levels[owner] - 2 * MARGIN, L1))
        for owner, pair in enumerate(pairs)
        if pair.rejected is not None
    ]
    weak = [both for both in sampled if not math.isnan(levels[both[1]])]
    return Examples(
        exchanges=exchanges,
        owners=np.array(owners),
        dialogues=np.unique([pair.dialogue for pair in pairs], return_inverse=True)[1][owners],
        ratings=np.pad(ratings, (0, len(exchanges) - len(pairs)), constant_values=np.nan),
        levels=np.array(levels),
        sound=np.flatnonzero(~(ratings < L3)),
        insults=np.array(insults, np.int64),
        sampled=_places(sampled),
        preferred=_places(preferred),
        ranked=np.vstack([_places(preferred + weak), _ranked_by_rating(ratings)]),
    )


def _evenly(places: list[int], count: int) -> list[int]:
    count = min(count, len(places))
    return [places[step * len(places) // count] for step in range(count)]


def _ranked_by_rating(ratings: np.ndarray) -> np.ndarray:
    """Each rated pair against a few others that are at least half a level away."""
    rated = np.flatnonzero(~np.isnan(ratings))
    rivals = np.random.default_rng(0).choice(rated, len(rated) * _RIVALS)
    both = np.stack([rated.repeat(_RIVALS), rivals], axis=1)
    lead = ratings[both[:, 0]] - ratings[both[:, 1]]
    return np.where(lead[:, None] > 0, both, both[:, ::-1])[abs(lead) >= MARGIN / 2]


def _places(pairs: list[tuple[int, int]]) -> np.ndarray:
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)
