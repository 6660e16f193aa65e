"""The pairs of a conversation: a list of messages, a row for each turn, or a ParlAI episode."""

import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlcl_plugins.dialog.data.logs.messages import Message, messages_of, text_of
from mlcl_plugins.dialog.data.logs.ratings import quality_of
from mlcl_plugins.dialog.data.logs.records import MOST_HISTORY, Answer, Malformed, Reading
from mlcl_plugins.dialog.data.logs.single import made_up_id
from mlcl_plugins.dialog.data.logs.whole import with_tools
from mlcl_plugins.dialog.data.shapes import VERDICT_KEYS
from mlcl_plugins.dialog.data.turns import ASSISTANT, SYSTEM, TOOL, USER, ChatPair, Turn
from mlcl_plugins.files.errors import excerpt
from mlcl_plugins.files.tables import Row


class _Spoken(NamedTuple):
    """A message, and what its answer needs to know of the record."""

    message: Message
    is_target: bool
    quality: str
    row: Row
    end: int


def answers_in_messages(row: Row, reading: Reading) -> list[Answer]:
    """A rating of the whole record goes to its last answer."""
    messages = messages_of(row.values["messages"], "messages", whole=reading.whole)
    targets = _targets(messages, reading.responder)
    spoken = [
        _Spoken(message, is_target and message.may_be_target, _own_quality(message), row, end)
        for end, (message, is_target) in enumerate(zip(messages, targets, strict=True), 1)
    ]
    if system := text_of(row.values.get("system"), "'system'", exact=reading.whole):
        spoken.insert(0, _Spoken(Message(SYSTEM, system), False, "", row, 0))
    dialogue = row.cells.get("dialogue") or made_up_id(row.cells["messages"])
    answers = list(_answers(spoken, dialogue, reading))
    if answers and not answers[-1].quality:
        answers[-1] = answers[-1]._replace(quality=quality_in(row))
    return answers


def answers_in_rows(rows: Sequence[Row], reading: Reading) -> list[Answer]:
    """Rows that one speaker sends in a run are one turn."""
    spoken: list[_Spoken] = []
    for end, row in enumerate(rows, 1):
        message, quality = Message(row.cells["speaker"], row.cells["text"]), quality_in(row)
        if spoken and _is(message, spoken[-1].message.speaker):
            begun = spoken.pop()
            message = message._replace(text=f"{begun.message.text}\n{message.text}".strip())
            quality = quality or begun.quality
        is_target = _is(message, reading.responder) if reading.responder else _is_a_party(message)
        spoken.append(_Spoken(message, is_target, quality, row, end))
    return list(_answers(spoken, rows[0].cells["dialogue"], reading))


def answers_in_episode(rows: Sequence[Row], reading: Reading) -> list[Answer]:
    """Of a line's several labels, the first is the response."""
    spoken = []
    for end, row in enumerate(rows, 1):
        labels = row.values["labels"]
        label = text_of(labels[0] if labels and isinstance(labels, list) else labels, "'labels'")
        spoken.append(_Spoken(Message(USER, row.cells["text"]), False, "", row, end))
        spoken.append(_Spoken(Message(ASSISTANT, label), labels != [], quality_in(row), row, end))
    dialogue = made_up_id(repr([row.cells for row in rows])) if len(rows) > 1 else ""
    return list(_answers(spoken, dialogue, reading))


def quality_in(row: Row) -> str:
    return quality_of(row.cells.get("quality", ""), row.cells.get("label", ""))


def _own_quality(message: Message) -> str:
    given = {key: str(value) for key, value in message.more.items() if _is_rating(key, value)}
    return quality_of(given.pop("quality", ""), next(iter(given.values()), ""))


def _is_rating(key: str, value: object) -> bool:
    return (key == "quality" or key in VERDICT_KEYS) and isinstance(value, str | int | float)


def _targets(messages: Sequence[Message], responder: str | None) -> list[bool]:
    """The responder's turns; else the assistant's; else, between named people, everybody's."""
    if responder:
        return [_is(message, responder) for message in messages]
    unknown = [message.speaker for message in messages if not message.role]
    if not unknown or any(message.role == ASSISTANT for message in messages):
        return [message.role == ASSISTANT for message in messages]
    if any(message.role == USER for message in messages):
        raise Malformed(
            f"the role {excerpt(unknown[0])} is not system, user, assistant or tool. "
            "If its turns are the responses, name it with --responder."
        )
    return list(map(_is_a_party, messages))


def _is(message: Message, speaker: str) -> bool:
    return message.speaker == speaker or _name(message.speaker) == _name(speaker)


def _name(speaker: str) -> str:
    return unicodedata.normalize("NFKC", speaker).casefold().rstrip(" .:")


def _is_a_party(message: Message) -> bool:
    return message.role not in (SYSTEM, TOOL)


def _answers(spoken: Sequence[_Spoken], dialogue: str, reading: Reading) -> Iterator[Answer]:
    opening: list[Message] = []  # the first turn, which stays if it is the system's
    latest: deque[Message] = deque(maxlen=(MOST_HISTORY if reading.whole else reading.turns) + 1)
    query = None
    for message, is_target, quality, row, end in spoken:
        if is_target and query:
            earlier = [*opening, *latest]
            earlier += [] if earlier and earlier[-1] is query else [query]
            context = reading.recent([_as_heard_by(message.speaker, turn) for turn in earlier])
            context = with_tools(context, row.values.get("tools")) if reading.whole else context
            extras = message.turn(ASSISTANT).extras
            yield Answer(ChatPair(context, message.text, dialogue, None, extras), quality, row, end)
        is_a_turn = message.text or message.extras or (reading.whole and message.role == TOOL)
        if is_a_turn:
            (latest if opening else opening).append(message)
        if is_a_turn or message.role != ASSISTANT:  # unless it is read whole, a call is no turn
            query = message


def _as_heard_by(responder: str, message: Message) -> Turn:
    if _is(message, responder):
        return message.turn(ASSISTANT)
    return message.turn(USER if _is_a_party(message) else message.role or USER)
