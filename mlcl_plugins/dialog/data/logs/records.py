"""What reading a chat log gives, whatever its shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlcl_plugins.dialog.data.turns import ChatPair, Context, Turn, recent, recent_rounds
from mlcl_plugins.files.tables import Row

DEFAULT_HISTORY, MOST_HISTORY = 3, 1000


class Malformed(ValueError):
    """The cause and the remedy. Whoever reads the record adds its place."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of every command that takes PAIRS."""

    history: int | None = None  # None gives consecutive rows of pairs no earlier turns
    responder: str | None = None
    skip_bad: bool = False
    whole: bool = False  # for a chat template: all turns, calls, reasoning, and the exact text
    is_prepared: bool = False  # the lines are those of a DATA's exact text, and stay as they are

    @property
    def turns(self) -> int:
        default = MOST_HISTORY if self.whole else DEFAULT_HISTORY
        return default if self.history is None else self.history

    def recent(self, context: Sequence[Turn]) -> Context:
        return (recent_rounds if self.whole else recent)(context, self.turns)


class Answer(NamedTuple):
    pair: ChatPair
    quality: str  # as `QualityScale` reads it; empty where unrated
    row: Row  # the one that holds the response
    end: int  # how many of the record's rows, or of its row's messages, lead up to here


class Record(NamedTuple):
    """What is kept or dropped as one: a pair, or a conversation in one row or in several."""

    rows: list[Row]
    answers: list[Answer]
    is_conversation: bool = False

    def place(self, number: int) -> int:
        """Its line or, where records share a line, its `number`. Both count from 1."""
        return max(self.rows[0].line, number)
