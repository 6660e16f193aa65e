"""Which of a document's other values are stored with it, and shown to whoever searches."""

import datetime
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from mlcl_plugins.files.reading import without_surrogates
from mlcl_plugins.files.tables import Row
from mlcl_plugins.files.tables.columns import plain

Scalar = str | int | float | bool
Fields = dict[str, Scalar | list[Scalar]]

MAX_CHARACTERS = 2000  # a longer value is a second text, such as the page's HTML
_MAX_NUMBERS = 15  # a longer list of numbers is an embedding
_CONTAINERS = ("metadata", "fields")  # their members count as the document's own
# What people searched for and how it was judged, and vectors. Names are as `plain` spells them.
_QUERY = re.compile(r"(query|queries|qid)(ids?|text)?")
_WITHHELD = re.compile(
    rf"{_QUERY.pattern}|qrels?|relevan(ce|t)|judge?ments?|clicks|clickcount"
    r"|(hard)?negatives?|positives?|.*embeddings?|vectors?"
)
_BESIDE_A_QUERY = ("score", "grade", "label", "rel", "rank", "position")  # then a judgement too
_NUMBERS = re.compile(rf"[\[({{]?\s*(?:[-+]?[\d.]++(?:e[-+]?\d+)?[,;\s]++){{{_MAX_NUMBERS}}}")


def row_fields(row: Row) -> Fields:
    """Of the columns that are neither the id, the title nor the text."""
    values = row.record or {name: _parsed(cell) for name, cell in row.fields.items()}
    return storable({name: values[name] for name in values if name not in row.names.values()})


def storable(values: Mapping[Any, Any]) -> Fields:
    """Text, numbers, truth values and lists of them. An object's members are named `a.b`."""
    own: dict[Any, Any] = {}
    for name, value in values.items():
        is_container = name in _CONTAINERS and isinstance(value, Mapping)
        own = dict(value) | own if is_container else own | {name: value}
    if any(_QUERY.fullmatch(plain(str(name))) for name in own):
        own = {name: own[name] for name in own if plain(str(name)) not in _BESIDE_A_QUERY}
    return dict(_members(own, prefix=""))


def as_text(value: object) -> str:
    """As a filter spells it: 2024, true."""
    return value.strip() if isinstance(value, str) else json.dumps(value)


def as_json_value(value: Any) -> Any:
    """NumPy's values as Python's, and dates, paths and the like as text. For `json.dumps`."""
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _parsed(cell: str) -> Any:
    """A flat table holds a list or an object as JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell) if cell.lstrip().startswith(("[", "{")) else cell
    return cell


def _members(values: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = without_surrogates(str(key)).strip()
        if not name or name.startswith("_") or _WITHHELD.fullmatch(plain(name)):
            continue
        if isinstance(value, Mapping):
            yield from () if prefix else _members(value, prefix=f"{name}.")
        elif isinstance(value, list):
            items = [item for item in map(_scalar, value) if item is not None]
            is_vector = sum(not isinstance(item, str) for item in items) > _MAX_NUMBERS
            if items and not is_vector and len(str(items)) <= MAX_CHARACTERS:
                yield prefix + name, items
        elif (scalar := _scalar(value)) is not None:
            yield prefix + name, scalar


def _scalar(value: object) -> Scalar | None:
    if isinstance(value, str):
        is_kept = 0 < len(text := value.strip()) <= MAX_CHARACTERS and not _NUMBERS.match(text)
        return without_surrogates(text) if is_kept else None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int) else None
