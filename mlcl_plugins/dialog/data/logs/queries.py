"""What a generator is asked: a query, or the turns that end with one."""

import json
from collections.abc import Mapping, Sequence

from mlcl_plugins.dialog.data.logs.messages import turns_of
from mlcl_plugins.dialog.data.logs.records import Malformed
from mlcl_plugins.dialog.data.logs.single import context_of
from mlcl_plugins.dialog.data.logs.whole import with_tools
from mlcl_plugins.dialog.data.turns import ASSISTANT, Context, Turn, alternating
from mlcl_plugins.files.errors import InputError

Query = str | Sequence[str] | Sequence[Mapping[str, object]] | Sequence[Turn]

_CONVERSATIONS, _QUERIES = ("messages", "conversations"), ("query", "prompt", "instruction")


def asked(query: Query, *, whole: bool = False) -> Context:
    """Text; texts, oldest first; or messages with a role and a content."""
    if isinstance(query, str):
        return alternating([query])
    turns = [turn.message() if isinstance(turn, Turn) else turn for turn in query]
    try:
        return turns_of(turns, "the query", whole=whole) or alternating([""])
    except Malformed as cause:
        raise InputError(str(cause)) from None


def asked_in_line(line: str, place: str, *, whole: bool = False) -> Context:
    """A line is a query, unless it is the JSON of a chat log's record. Its response is left out."""
    record = _record(line)
    key = next((key for key in (*_CONVERSATIONS, *_QUERIES) if key in record), None)
    if key is None:
        return alternating([line])
    try:
        if key in _QUERIES:
            return context_of({**record, "query": record[key]}, whole=whole)
        turns = turns_of(record[key], key, whole=whole) or alternating([""])
        turns = turns[:-1] if len(turns) > 1 and turns[-1].role == ASSISTANT else turns
        return with_tools(turns, record.get("tools")) if whole else turns
    except Malformed as cause:
        raise InputError(f"{place}: {cause}") from None


def _record(line: str) -> dict[str, object]:
    try:
        return json.loads(line) if line.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
