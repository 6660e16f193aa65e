"""A row as it stood in its file, but for a few fields. All else keeps its very characters."""

import json
import re
from collections.abc import Mapping

# By the file's own names. A slice shortens a list, and a mapping changes its members by index.
Changes = Mapping[str, "str | int | slice | Mapping[int, Changes]"]

_BETWEEN_VALUES = re.compile(r"[\s,:]*")


def changed_json(raw: str, changes: Changes) -> str:
    for name, change in changes.items():
        spans = _inner_spans(raw)
        keys = (json.loads(raw[key]) for key in spans[::2])
        if old := dict(zip(keys, spans[1::2], strict=True)).get(name):
            if isinstance(change, slice | Mapping):
                new = changed_list(raw[old], change)
            else:
                new = _quoted(change, raw)
            raw = raw[: old.start] + new + raw[old.stop :]
        else:
            end = spans[-1].stop
            raw = f"{raw[:end]}, {_quoted(name, raw)}: {_quoted(change, raw)}{raw[end:]}"
    return raw


def changed_list(array: str, change: slice | Mapping[int, Changes]) -> str:
    """The JSON text of an array, changed. Some exports hold that text in a string."""
    if array.startswith('"'):
        return _quoted(changed_list(json.loads(array), change), array)
    spans = _inner_spans(array)
    if not isinstance(change, slice):
        for index in sorted(change, reverse=True):
            old = spans[index]
            array = array[: old.start] + changed_json(array[old], change[index]) + array[old.stop :]
        return array
    if not (kept := spans[change]):
        return "[]"
    return array[: spans[0].start] + array[kept[0].start : kept[-1].stop] + array[spans[-1].stop :]


def changed_tagged(raw: str, changes: Changes) -> str:
    line, ending = split_ending(raw)
    kept = [field for field in line.split("\t") if field.partition(":")[0] not in changes]
    return "\t".join([*kept, *(f"{name}:{value}" for name, value in changes.items())]) + ending


def split_ending(raw: str) -> tuple[str, str]:
    line = raw.rstrip("\r\n")
    return line, raw[len(line) :]


def _inner_spans(container: str) -> list[slice]:
    """Where an array's members are, or an object's keys and values in turn."""
    spans, end = [], len(container) - len(container.lstrip()) + 1
    while (gap := _BETWEEN_VALUES.match(container, end)) and container[gap.end()] not in "]}":
        _, end = json.JSONDecoder().raw_decode(container, gap.end())
        spans.append(slice(gap.end(), end))
    return spans


def _quoted(value: object, beside: str) -> str:
    """Escaped if the text beside it is, since half an emoji can be written in no other way."""
    return json.dumps(value, ensure_ascii=beside.isascii() or "\\ud" in beside.lower())
