"""Turns from JSON values: text, lists of text, and messages in their usual spellings."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mlcl_plugins.dialog.data.turns import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    Context,
    Turn,
    alternating,
)
from mlcl_plugins.files.errors import excerpt, excerpts
from mlcl_plugins.files.reading import without_surrogates

ROLES = {
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("user", "human", "prompter"), USER),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "chatbot", "model", "ai"), ASSISTANT),
    **dict.fromkeys(("tool", "function", "function_call", "observation", "ipython"), TOOL),
}
_SPEAKER_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "text", "parts")
_CALL_KEYS = ("tool_calls", "function_call")
_TEXT_PARTS = ("text", "input_text", "output_text")
_ATTACHED = re.compile(
    "(?i)image|img|photo|picture|audio|video|^(?:files?|tools|context|document)$"
)
_TRANSCRIPT = re.compile(r"(?:^\s*|\n\n)(Human|Assistant):")  # as in Anthropic's HH-RLHF


class Malformed(ValueError):
    """The cause and the remedy. Whoever reads the record adds its place."""


class Message(NamedTuple):
    speaker: str
    text: str
    may_be_target: bool = True
    more: Mapping[str, Any] = {}  # its other keys, such as a rating

    @property
    def role(self) -> str | None:
        return ROLES.get(self.speaker.casefold())


def text_of(value: object, what: str) -> str:
    """Text, a number, or a list of parts, of which images and the like are passed over."""
    if isinstance(value, str):
        return (value if value.isascii() else without_surrogates(value)).replace("\0", " ").strip()
    if value is None:
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, list):
        return "\n".join(filter(None, (_text_of_part(part, what) for part in value)))
    raise Malformed(f"{what} is nested. Give text, or a list of parts.")


def _text_of_part(part: object, what: str) -> str:
    if not isinstance(part, dict):
        return text_of(part, what)
    if part.get("type") == "tool_result":
        return text_of(part.get("content"), what)
    return text_of(part.get("text"), what) if (part.get("type") or "text") in _TEXT_PARTS else ""


def messages_of(value: object, what: str) -> list[Message]:
    """Bare texts alternate, and the user speaks first."""
    if isinstance(value, str):
        value = parsed_list(value) or value
    if not isinstance(value, list | tuple):
        raise Malformed(f"'{what}' is not a list. Give a list of messages.")
    return [_message(item, number, what) for number, item in enumerate(value, 1)]


def _message(item: object, number: int, what: str) -> Message:
    name = f"message {number} of '{what}'"
    if isinstance(item, str):
        return Message(USER if number % 2 else ASSISTANT, text_of(item, name))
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
    if isinstance(content, dict) and ROLES.get(speaker.casefold()) == TOOL:
        content = json.dumps(content, ensure_ascii=False)
    text = text_of(content, f"the content of {name}")
    is_wordless_act = not text and (is_a_call or bool(kinds.difference(_TEXT_PARTS)))
    return Message(speaker, text, not is_wordless_act and keyed.get("weight") != 0, keyed)


def _first(keyed: Mapping[str, Any], keys: Sequence[str]) -> Any:
    """Parquet gives every message every key, with nulls."""
    return next((keyed[key] for key in keys if keyed.get(key) is not None), None)


def attachments(value: object) -> list[str]:
    """All in a record, or in a part of one, that is no turn's text: calls, images and the like."""
    if isinstance(value, list):
        return [found for item in value for found in attachments(item)]
    if not isinstance(value, dict):
        return []
    is_a_call = _first(value, _SPEAKER_KEYS) == "function_call"  # ShareGPT's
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


def turns_of(value: object, what: str) -> Context:
    """One text, texts of which the user spoke the last, or messages."""
    if not isinstance(value, list | tuple):
        return alternating([text_of(value, f"'{what}'")])
    if all(isinstance(item, str) for item in value):
        return alternating([text_of(item, f"'{what}'") for item in value])
    if all(map(_is_part, value)):
        return alternating([text_of(value, f"'{what}'")])
    return tuple(Turn(m.role or USER, m.text) for m in messages_of(value, what))


def _is_part(item: object) -> bool:
    return isinstance(item, dict) and "type" in item and not item.keys() & _SPEAKER_KEYS


def earlier_turns(value: object) -> Context:
    """A `history`: texts, messages or [query, response] pairs. A table's cell may hold JSON."""
    if isinstance(value, str) and (listed := parsed_list(value)) is not None:
        value = listed
    if not isinstance(value, list):
        value = [text] if (text := text_of(value, "'history'")) else []
    flat = [turn for item in value for turn in (item if isinstance(item, list) else [item])]
    if all(isinstance(turn, str) for turn in flat):
        return turns_of([*flat, ""], "history")[:-1]
    return turns_of(flat, "history")


def transcript_turns(text: str) -> Context:
    before, *marked = _TRANSCRIPT.split(text)
    if before or not marked:
        raise Malformed(
            f"there is no prompt, and {excerpt(text)} is not a conversation. "
            "Name the prompt's column with --column query=THEIRS."
        )
    spoken = zip(marked[::2], marked[1::2], strict=True)
    return tuple(Turn(ROLES[speaker.casefold()], said.strip()) for speaker, said in spoken)


def parsed_list(text: str) -> list[Any] | None:
    if not text.lstrip().startswith("["):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
