"""Turns from JSON values: text, lists of text, and messages in their usual spellings."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mlcl_plugins.dialog.data.logs.records import Malformed
from mlcl_plugins.dialog.data.logs.whole import extras_of, parts_of
from mlcl_plugins.dialog.data.turns import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    Context,
    Turn,
    alternating,
)
from mlcl_plugins.files.errors import excerpts
from mlcl_plugins.files.reading import without_surrogates

_CALL_ROLES = ("function_call", "tool_call")  # ShareGPT's and ms-swift's
ROLES = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("user", "human", "prompter"), USER),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "chatbot", "model", "ai"), ASSISTANT),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "tool_response"), TOOL),
    **dict.fromkeys(_CALL_ROLES, TOOL),
}
_SPEAKER_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "text", "parts")
_CALL_KEYS = ("tool_calls", "function_call")
_TARGET_KEYS = ("weight", "train", "training", "loss")  # 0 or false makes a message no target
_TEXT_PARTS = ("text", "input_text", "output_text")
_ATTACHED = re.compile(
    "(?i)image|img|photo|picture|audio|video|^(?:files?|tools|context|document)$"
)
_TRANSCRIPT = re.compile(r"(?:^\s*|\n\n)(Human|Assistant):")  # as in Anthropic's HH-RLHF


class Message(NamedTuple):
    speaker: str
    text: str
    may_be_target: bool = True
    more: Mapping[str, Any] = {}  # its other keys, such as a rating
    extras: Mapping[str, Any] = {}  # what a chat template reads besides the text

    @property
    def role(self) -> str | None:
        return ROLES.get(self.speaker.casefold())

    def turn(self, role: str) -> Turn:
        if not self.extras:
            return Turn(role, self.text)
        return Turn.of({"role": role, "content": self.text, **self.extras})


def text_of(value: object, what: str, *, exact: bool = False) -> str:
    """Text, a number, or a list of parts, of which images and the like are passed over.

    `exact` keeps the blanks around a text.
    """
    if isinstance(value, str):
        text = (value if value.isascii() else without_surrogates(value)).replace("\0", " ")
        return text if exact and text.strip() else text.strip()
    if value is None:
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, list):
        return "\n".join(filter(None, (_text_of_part(part, what, exact) for part in value)))
    raise Malformed(f"{what} is nested. Give text, or a list of parts.")


def _text_of_part(part: object, what: str, exact: bool) -> str:
    if isinstance(part, dict):
        kind = part.get("type") or "text"
        is_read = kind in (*_TEXT_PARTS, "tool_result")
        part = part.get("content" if kind == "tool_result" else "text") if is_read else None
    return text_of(part, what, exact=exact)


def messages_of(value: object, what: str, *, whole: bool = False) -> list[Message]:
    """Bare texts alternate, and the user speaks first."""
    if isinstance(value, str):
        value = parsed_list(value) or value
    if not isinstance(value, list | tuple):
        raise Malformed(f"'{what}' is not a list. Give a list of messages.")
    messages = [_message(item, number, what, whole) for number, item in enumerate(value, 1)]
    return _as_templates_read(messages, f"'{what}'") if whole else messages


def _as_templates_read(messages: Sequence[Message], what: str) -> list[Message]:
    """A call is a part of the assistant's message, and each result is a message of its own."""
    caller = next((m.speaker for m in messages if m.role in (ASSISTANT, None)), ASSISTANT)
    found: list[Message] = []
    for message in messages:
        keys = message.more
        if message.speaker.casefold() in _CALL_ROLES:
            calls = extras_of({"tool_calls": message.text}, what).get("tool_calls", [])
            begun = Message(caller, "", message.may_be_target, keys)
            begun = found.pop() if found and found[-1].speaker == caller else begun
            calls = [*begun.extras.get("tool_calls", ()), *calls]
            found.append(begun._replace(extras={**begun.extras, "tool_calls": calls}))
        elif results := list(parts_of(keys, "tool_result")):
            for part in results:
                text = text_of([part], what, exact=True)
                found.append(Message(TOOL, text, extras=extras_of(part, what)))
            if text := text_of(list(parts_of(keys, "text")), what, exact=True):
                found.append(Message(USER, text))
        else:
            found.append(message._replace(extras=extras_of(keys, what)))
    return found


def _message(item: object, number: int, what: str, whole: bool) -> Message:
    name = f"message {number} of '{what}'"
    if isinstance(item, str):
        return Message(USER if number % 2 else ASSISTANT, text_of(item, name, exact=whole))
    if not isinstance(item, Mapping):
        raise Malformed(f"{name} is not an object. Give it a 'role' and a 'content'.")
    keyed = {str(key).casefold(): value for key, value in item.items()}
    speaker = text_of(_first(keyed, _SPEAKER_KEYS), f"the role of {name}")
    is_a_call = bool(_first(keyed, _CALL_KEYS))
    if not speaker or not (is_a_call or keyed.keys() & _TEXT_KEYS):
        raise Malformed(
            f"{name} has no '{'content' if speaker else 'role'}', only "
            f"{excerpts(list(keyed)) or '{}'}. Give 'role' and 'content', or 'from' and 'value'."
        )
    content = _first(keyed, _TEXT_KEYS)
    parts = content if isinstance(content, list) else []
    kinds = {str(part.get("type")) for part in parts if isinstance(part, dict)}
    if kinds == {"tool_result"}:
        speaker = TOOL
    if ROLES.get(speaker.casefold()) == TOOL and _is_data(content):
        content = json.dumps(content, ensure_ascii=False)
    text = text_of(content, f"the content of {name}", exact=whole)
    is_wordless_act = not text and (is_a_call or bool(kinds.difference(_TEXT_PARTS)))
    return Message(speaker, text, not _is_masked(keyed) and (whole or not is_wordless_act), keyed)


def _is_masked(message: Mapping[str, Any]) -> bool:
    return any(message.get(key) == 0 for key in _TARGET_KEYS)


def masked_texts(value: object) -> set[str]:
    """Those of the messages in a completion that are marked as no target."""
    items = value if isinstance(value, list) else [value]
    masked = (item for item in items if isinstance(item, dict) and _is_masked(item))
    return {text_of(_first(message, _TEXT_KEYS), "the completion") for message in masked}


def _is_data(content: object) -> bool:
    """An object, or a list of objects that are no parts of a text."""
    if isinstance(content, list):
        return any(isinstance(i, dict) and not i.keys() & {"type", "text"} for i in content)
    return isinstance(content, dict)


def _first(keyed: Mapping[str, Any], keys: Sequence[str]) -> Any:
    """Parquet gives every message every key, with nulls."""
    return next((keyed[key] for key in keys if keyed.get(key) is not None), None)


def attachments(value: object) -> list[str]:
    """All in a record, or in a part of one, that is no turn's text: calls, images and the like."""
    if isinstance(value, list):
        return [found for item in value for found in attachments(item)]
    if not isinstance(value, dict):
        return []
    is_a_call = _first(value, _SPEAKER_KEYS) in _CALL_ROLES
    if is_a_call or value.get("type") == "tool_use":
        return [f"call {_sans_ids(value)}"]
    if _is_attached(str(value.get("type"))):
        return [_sans_ids(value)]
    found = []
    for key, inner in value.items():
        if inner and (key in _CALL_KEYS or _is_attached(key)):
            found.append(f"{'call' if key in _CALL_KEYS else key} {_sans_ids(inner)}")
        elif isinstance(inner, list):
            found += attachments(inner)
    return found


def calls_a_tool(value: object) -> bool:
    return any(found.startswith("call ") for found in attachments(value))


@functools.lru_cache(256)
def _is_attached(name: str) -> bool:
    return bool(_ATTACHED.search(name))


def _sans_ids(value: object) -> str:
    """A call gets a new id each time that it is made."""
    return re.sub(r'"(?:id|call_id)": "[^"]*"', "", json.dumps(value))


def turns_of(value: object, what: str, *, whole: bool = False) -> Context:
    """One text, texts of which the user spoke the last, or one or more messages."""
    if isinstance(value, dict) and value.keys() & _SPEAKER_KEYS:
        value = [value]
    if not isinstance(value, list | tuple) or (value and all(map(_is_part, value))):
        return alternating([text_of(value, f"'{what}'", exact=whole)])
    if all(isinstance(item, str) for item in value):
        return alternating([text_of(item, f"'{what}'", exact=whole) for item in value])
    return tuple(m.turn(m.role or USER) for m in messages_of(value, what, whole=whole))


def _is_part(item: object) -> bool:
    return isinstance(item, dict) and "type" in item and not item.keys() & _SPEAKER_KEYS


def earlier_turns(value: object, *, whole: bool = False) -> Context:
    """A `history`: texts, messages or [query, response] pairs. A table's cell may hold JSON."""
    if isinstance(value, str) and (listed := parsed_list(value)) is not None:
        value = listed
    if not isinstance(value, list):
        value = [text] if (text := text_of(value, "'history'")) else []
    flat = [turn for item in value for turn in (item if isinstance(item, list) else [item])]
    if all(isinstance(turn, str) for turn in flat):
        return turns_of([*flat, ""], "history", whole=whole)[:-1]
    return turns_of(flat, "history", whole=whole)


def transcript_turns(text: str) -> Context:
    """Empty if the text is no transcript."""
    before, *marked = _TRANSCRIPT.split(text)
    if before:
        return ()
    spoken = zip(marked[::2], marked[1::2], strict=True)
    return tuple(Turn(ROLES[speaker.casefold()], said.strip()) for speaker, said in spoken)


def parsed_list(text: str) -> list[Any] | None:
    if not text.lstrip().startswith("["):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
