"""A response as it was written, with the turns that it answers and who spoke them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.files.reading import without_surrogates

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"


class Turn(NamedTuple):
    role: str
    content: str
    extras: str = ""  # the message's other keys as JSON, such as `tool_calls`

    @classmethod
    def of(cls, message: Mapping[str, Any]) -> "Turn":
        extras = {key: value for key, value in message.items() if key not in ("role", "content")}
        text = without_surrogates(json.dumps(extras, ensure_ascii=False)) if extras else ""
        return cls(message["role"], message["content"], text)

    def message(self) -> dict[str, Any]:
        """For a chat template."""
        return {"role": self.role, "content": self.content, **json.loads(self.extras or "{}")}

    @property
    def text(self) -> str:
        """For those that read words alone. The names of its tools stand for a wordless call."""
        if self.content or not self.extras:
            return self.content
        return " ".join(call["function"]["name"] for call in self.message().get("tool_calls", ()))


Context = tuple[Turn, ...]  # oldest first; the last is the query


@dataclass(frozen=True, slots=True)
class ChatPair:
    context: Context
    response: str
    dialogue: str = ""  # equal for the pairs of one conversation, where that is known
    rejected: str | None = None  # a worse response to the same context
    extras: str = ""  # of the response, as in a `Turn`

    @property
    def answer(self) -> Turn:
        return Turn(ASSISTANT, self.response, self.extras)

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
        return Exchange(self.query, self.answer.text, self.history)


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


def conversations(pairs: Iterable[ChatPair]) -> list[list[int]]:
    """The pairs' numbers, in runs in which each pair goes on from the one before."""
    runs: list[list[int]] = []
    spoken: Context = ()
    for number, pair in enumerate(pairs):
        if not spoken or pair.context[: len(spoken)] != spoken:
            runs.append([])
        runs[-1].append(number)
        spoken = (*pair.context, pair.answer)
    return runs


def since(context: Sequence[Turn], start: int) -> Context:
    """The turns from `start` on, behind any opening system turn."""
    opening = context[:1] if start and context[0].role == SYSTEM else ()
    return *opening, *context[start:]


def recent_rounds(context: Sequence[Turn], history: int) -> Context:
    """`recent` for a chat template, which always reads the system turn and the last request."""
    requests = [place for place, turn in enumerate(context) if turn.role == USER]
    return since(context, min([max(len(context) - history - 1, 0), *requests[-1:]]))
