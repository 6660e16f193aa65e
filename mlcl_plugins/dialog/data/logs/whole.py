"""What a chat template reads of a message besides its words: calls, results and reasoning.

Each has several spellings in logs. They become those of transformers' chat templates.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from mlcl_plugins.dialog.data.logs.records import Malformed
from mlcl_plugins.dialog.data.turns import SYSTEM, Context, Turn

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_ARGUMENT_KEYS = ("arguments", "input", "parameters")


def extras_of(message: Mapping[str, Any], what: str) -> dict[str, Any]:
    """Of OpenAI's keys and of Anthropic's parts."""
    listed = message.get("tool_calls") or message.get("function_call")
    calls = [*_objects(listed, f"the call in {what}"), *parts_of(message, "tool_use")]
    thoughts = [part.get("thinking") for part in parts_of(message, "thinking")]
    thoughts += [message.get(key) for key in _REASONING_KEYS]
    extras = {
        "tool_calls": [_call(call, what) for call in calls],
        "reasoning_content": next((t for t in thoughts if t and isinstance(t, str)), None),
        "tool_call_id": message.get("tool_call_id") or message.get("tool_use_id"),
        "name": message.get("name"),
        "tools": _tools(message.get("tools")),
    }
    return {key: value for key, value in extras.items() if value}


def parts_of(message: Mapping[str, Any], kind: str) -> Iterator[dict[str, Any]]:
    parts = content if isinstance(content := message.get("content"), list) else []
    return (part for part in parts if isinstance(part, dict) and part.get("type") == kind)


def with_tools(context: Context, listed: object) -> Context:
    """The system turn holds the list of tools, so that it stays when old turns go."""
    if not (tools := _tools(listed)):
        return context
    system, *rest = context if context[0].role == SYSTEM else (Turn(SYSTEM, ""), *context)
    return Turn.of({**system.message(), "tools": tools}), *rest


def without_filler(value: object, *, drops_nulls: bool = False) -> Any:
    """Parquet gives each call, and each tool, the arguments of all the others, as nulls."""
    if isinstance(value, list):
        return [without_filler(item, drops_nulls=drops_nulls) for item in value]
    if not isinstance(value, Mapping):
        return value
    filled = ("tools", *_ARGUMENT_KEYS) if value.get("name") else ("tools",)
    return {
        key: without_filler(inner, drops_nulls=drops_nulls or key in filled)
        for key, inner in value.items()
        if inner is not None or not drops_nulls
    }


def _tools(listed: object) -> list[dict[str, Any]]:
    tools = _objects(listed, "'tools'")
    return [tool if "type" in tool else {"type": "function", "function": tool} for tool in tools]


def _call(call: Mapping[str, Any], what: str) -> dict[str, Any]:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    if not isinstance(name := function.get("name"), str) or not name.strip():
        raise Malformed(f"the call in {what} names no tool. Give it a 'name'.")
    given = (function.get(key) for key in _ARGUMENT_KEYS)
    arguments = _parsed(next(filter(None, given), {}))
    identity = {"id": call["id"]} if call.get("id") else {}
    return {**identity, "type": "function", "function": {"name": name, "arguments": arguments}}


def _objects(value: object, what: str) -> list[dict[str, Any]]:
    found = _parsed(value) or []
    found = found if isinstance(found, list) else [found]
    if not all(isinstance(item, dict) for item in found):
        raise Malformed(f"{what} is not a JSON object, or a list of them. Correct it.")
    return found


def _parsed(value: object) -> Any:
    """Logs often hold JSON as text."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value
