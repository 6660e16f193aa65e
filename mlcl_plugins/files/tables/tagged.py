"""ParlAI's text format: on each line, tab-separated fields such as `text:hi` and `labels:hello`."""

import re
from collections.abc import Iterator
from typing import Any

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import excerpt
from mlcl_plugins.files.reading import ended_lines
from mlcl_plugins.files.tables.json_records import JsonRecord
from mlcl_plugins.files.tables.rows import BadRowError, OnFault

_OPENING = re.compile(r"(\w+:[^\t\n]*\t)*text:([^\t\n]*(\t\w+:|\r?\ntext:)|[^\t\n]*\Z)")
_ESCAPES = {"\\t": "\t", "\\n": "\n", "__PIPE__": "|"}


def is_tagged(text: Text) -> bool:
    return bool(_OPENING.match(text.opening()))


def tagged_records(text: Text, on_fault: OnFault) -> Iterator[JsonRecord]:
    """`labels` is a list, which is empty where a line has none."""
    for number, line in ended_lines(text):
        text.check(line, number)
        fields = [field.partition(":") for field in line.strip().split("\t") if field.strip()]
        if bare := [name for name, colon, _ in fields if not colon]:
            cause = f"{excerpt(bare[0])} has no name. Write each field as text:... or labels:..."
            on_fault(BadRowError(f"{text.path}:{number}: {cause}", number, line))
        elif fields:
            values = {name.strip(): value for name, _, value in fields}
            labels = values.pop("labels", None) or values.pop("eval_labels", None)
            record: dict[str, Any] = {name: _unescaped(value) for name, value in values.items()}
            record["labels"] = list(map(_unescaped, labels.split("|"))) if labels else []
            yield JsonRecord(number, line, record)


def _unescaped(value: str) -> str:
    for escape, character in _ESCAPES.items():
        value = value.replace(escape, character)
    return value
