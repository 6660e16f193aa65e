"""Earlier turns for the word-level models: they stand before the query, each followed by `<s>`.

`<s>` has the same id in every dictionary, no tokeniser gives it, and no model generates it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mlcl_plugins.dialog.data.tokens import BOS, Ragged

TURN_END, TURN_END_ID = "<s>", BOS


class Source(NamedTuple):
    tokens: list[str]
    is_cut: bool  # its oldest part did not fit


class History(NamedTuple):
    """How much of the earlier turns a folder holds, or a model reads."""

    turns: int = 0
    tokens: int = 0  # of them all, with their ends

    def source(self, earlier: Sequence[Sequence[str]], query: Sequence[str]) -> Source:
        latest = earlier[-self.turns :] if self.turns else []
        before = [token for turn in latest if turn for token in (*turn, TURN_END)]
        kept = before[-self.tokens :]
        return Source([*kept[kept[:1] == [TURN_END] :], *query], len(kept) < len(before))

    def encode(self, context: Sequence[str], encode: Callable[[str], str]) -> Source:
        """`source`, from raw turns of which the last is the query."""
        *earlier, query = context[-self.turns - 1 :]
        return self.source([encode(self.tail(t)).split() for t in earlier], encode(query).split())

    def tail(self, turn: str) -> str:
        """More of a turn than can fit, which spares tokenising the rest of a very long one."""
        return " ".join(turn[-100 * self.tokens :].split()[-self.tokens :])


def latest_turns(source: np.ndarray, history: int = 0) -> np.ndarray:
    """The ids of the query, and of `history` turns before it."""
    ends = np.flatnonzero(source == TURN_END_ID)
    return source[ends[-history - 1] + 1 :] if len(ends) > history else source


def with_latest_turns(sources: Ragged, history: int = 0) -> Ragged:
    """`latest_turns` of every row."""
    return Ragged.of(latest_turns(source, history).tolist() for source in sources)
