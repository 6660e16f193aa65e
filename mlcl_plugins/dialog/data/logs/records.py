"""What reading a chat log gives, whatever its shape."""

from dataclasses import dataclass
from typing import NamedTuple

from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.files.tables import Row

DEFAULT_HISTORY = 3


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of every command that takes PAIRS."""

    history: int | None = None  # None gives consecutive rows of pairs no earlier turns
    responder: str | None = None
    skip_bad: bool = False

    @property
    def turns(self) -> int:
        return DEFAULT_HISTORY if self.history is None else self.history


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
