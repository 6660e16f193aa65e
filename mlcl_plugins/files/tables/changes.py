"""A row as it stood in its file, but for a few fields."""

import json
from collections.abc import Mapping
from typing import Any

from mlcl_plugins.files.reading import without_surrogates

Changes = Mapping[str, str | slice]  # by the file's own names; a slice shortens a list


def changed_record(record: dict[str, Any], changes: Changes) -> dict[str, Any]:
    return record | {
        name: _shortened(record[name], value) if isinstance(value, slice) else value
        for name, value in changes.items()
    }


def changed_json(raw: str, changes: Changes) -> str:
    record = changed_record(json.loads(raw), changes)
    return without_surrogates(json.dumps(record, ensure_ascii=False))


def changed_tagged(raw: str, changes: Changes) -> str:
    kept = [field for field in raw.split("\t") if field.partition(":")[0] not in changes]
    return "\t".join([*kept, *(f"{name}:{value}" for name, value in changes.items())])


def _shortened(value: list[Any] | str, part: slice) -> list[Any] | str:
    """Some exports hold a list as JSON text."""
    if isinstance(value, str):
        return json.dumps(json.loads(value)[part], ensure_ascii=False)
    return value[part]
