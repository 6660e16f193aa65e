"""What a generator is asked: a query, or the turns that end with one."""

import json
from collections.abc import Mapping, Sequence

from mlcl_plugins.dialog.data.logs.messages import Malformed, turns_of
from mlcl_plugins.dialog.data.logs.single import context_of
from mlcl_plugins.dialog.data.turns import ASSISTANT, Context, Turn, alternating
from mlcl_plugins.files.errors import InputError

Query = str | Sequence[str] | Sequence[Mapping[str, object]] | Sequence[Turn]

_CONVERSATIONS, _QUERIES = ("messages", "conversations"), ("query", "prompt", "instruction")


def asked(query: Query) -> Context:
    """Text; texts, oldest first; or messages with a role and a content."""
    if isinstance(query, str):
        return alternating([query])
    turns = [turn._asdict() if isinstance(turn, Turn) else turn for turn in query]
    try:
        return turns_of(turns, "the query") or alternating([""])
    except Malformed as cause:
        raise InputError(str(cause)) from None


def asked_in_line(line: str, place: str) -> Context:
    """A line is a query, unless it is the JSON of a chat log's record. Its response is left out."""
    record = _record(line)
    key = next((key for key in (*_CONVERSATIONS, *_QUERIES) if key in record), None)
    if key is None:
        return alternating([line])
    try:
        if key in _QUERIES:
            return context_of({**record, "query": record[key]})
        turns = turns_of(record[key], key)
    except Malformed as cause:
        raise InputError(f"{place}: {cause}") from None
    is_answered = len(turns) > 1 and turns[-1].role == ASSISTANT
    return (turns[:-1] if is_answered else turns) or alternating([""])


def _record(line: str) -> dict[str, object]:
    try:
        return json.loads(line) if line.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
