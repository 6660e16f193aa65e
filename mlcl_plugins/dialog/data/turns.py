"""A response as it was written, with the turns that it answers and who spoke them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlcl_plugins.dialog.data.exchanges import Exchange

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"


class Turn(NamedTuple):
    """`_asdict()` is a message for a chat template."""

    role: str
    content: str


Context = tuple[Turn, ...]  # oldest first; the last is the query


@dataclass(frozen=True, slots=True)
class ChatPair:
    context: Context
    response: str
    dialogue: str = ""  # equal for the pairs of one conversation, where that is known
    rejected: str | None = None  # a worse response to the same context

    @property
    def query(self) -> str:
        return self.context[-1].content

    @property
    def history(self) -> tuple[str, ...]:
        """The turns before the query, as text."""
        return tuple(turn.content for turn in self.context[:-1])

    @property
    def texts(self) -> Exchange:
        """What a calibrator scores."""
        return Exchange(self.query, self.response, self.history)


def alternating(texts: Sequence[str]) -> Context:
    """Turns of two speakers, of whom the user speaks last."""
    roles = (ASSISTANT, USER)
    return tuple(Turn(roles[(len(texts) - place) % 2], text) for place, text in enumerate(texts))


def recent(context: Sequence[Turn], history: int) -> Context:
    """The query and `history` turns before it. An opening system turn never grows old."""
    kept = tuple(context[-history - 1 :])
    if history and len(kept) < len(context) and context[0].role == SYSTEM:
        return context[0], *kept
    return kept
