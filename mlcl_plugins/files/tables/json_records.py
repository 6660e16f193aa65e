"""The records of a JSON file, streamed: objects in a row, in an array, or in a wrapped array."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.tables.columns import Columns
from mlcl_plugins.files.tables.json_scanner import Scanner, too_long
from mlcl_plugins.files.tables.rows import OnFault

SHAPES = 'one object on each line, an array of objects, or {"data": [such an array]}'

_LIKE_JSON = re.compile(r'(\[\s*)?\{\s*("[^"]*"\s*:|\n)|\[\s*(\[\s*"|\n|\]\s*$)')
_MAX_WRAPPERS = 3


class JsonRecord(NamedTuple):
    line: int  # its first
    raw: str
    value: dict[str, Any]
    within: tuple[str, ...] | None  # the keys that lead to its array, if it is in one


def is_json(text: Text) -> bool:
    suffixes = {suffix.lower() for suffix in Path(text.path).suffixes}
    opening = text.opening()
    if suffixes & {".json", ".ndjson"} and opening.startswith(("[", "{")):
        return True
    return ".jsonl" in suffixes or bool(_LIKE_JSON.match(opening))


def json_records(text: Text, columns: Columns, on_fault: OnFault) -> Iterator[JsonRecord]:
    """An object is a wrapper if it lacks the columns, and holds an array of objects.

    Only outside an array does the next line show where to go on after a fault.
    """
    scanner = Scanner(text)
    is_in_lines = False
    while first := scanner.peek():
        if first == "[" and (not is_in_lines or scanner.opens_objects()):
            yield from _array(scanner, ())
            continue
        try:
            record = _next_record(scanner, columns)
        except InputError as error:
            on_fault(error)
            scanner.skip_line()
            continue
        is_in_lines |= record is not None
        yield from [record] if record else _unwrapped(scanner, columns)


def _next_record(scanner: Scanner, columns: Columns) -> JsonRecord | None:
    """None stands for a wrapper, which is left unread."""
    if scanner.peek() != "{":
        raise _not_a_record(scanner)
    if (found := scanner.look()) is None or _is_wrapper(found.value, columns):
        return None
    return JsonRecord(scanner.line, scanner.take(found), found.value, None)


def _is_wrapper(value: dict[str, Any], columns: Columns) -> bool:
    return _holds_objects(value, _MAX_WRAPPERS) and not columns.fit(list(value))


def _holds_objects(value: object, depth: int) -> bool:
    if isinstance(value, dict) and depth:
        return any(_holds_objects(inner, depth - 1) for inner in value.values())
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _unwrapped(scanner: Scanner, columns: Columns) -> Iterator[JsonRecord]:
    """The one array whose first object has the columns. Others, such as a schema, are skipped."""
    place = scanner.place
    taken: tuple[str, ...] | None = None
    unfit: JsonRecord | None = None
    for keys in _arrays(scanner, ()):
        records = _array(scanner, keys, objects_only=False)
        first = next(records, None)
        if first and columns.fit(list(first.value)):
            if taken:
                raise InputError(
                    f"{scanner.text.path}:{first.line}: both {excerpt('.'.join(taken))} and "
                    f"{excerpt('.'.join(keys))} hold records. Save each in a file of its own."
                )
            taken = keys
            yield first
            yield from records
        else:
            unfit = unfit or first
            for _ in records:
                pass
    if taken:
        return
    if not unfit:
        raise too_long(place)
    yield unfit  # for the table to say what it lacks


def _arrays(scanner: Scanner, keys: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Walk an object, and stop before each array in it for the caller to read."""
    for _ in scanner.members("{", "}"):
        if scanner.peek() != '"':
            raise scanner.unexpected("a name in double quotes")
        inner = (*keys, scanner.value())
        scanner.expect(":")
        if scanner.peek() == "[":
            yield inner
        elif scanner.peek() == "{" and len(inner) < _MAX_WRAPPERS:
            yield from _arrays(scanner, inner)
        else:
            scanner.value()


def _array(
    scanner: Scanner, keys: tuple[str, ...], *, objects_only: bool = True
) -> Iterator[JsonRecord]:
    """Without `objects_only`, an array that starts with something else gives nothing."""
    is_of_objects = objects_only
    for index, _ in enumerate(scanner.members("[", "]")):
        is_object = scanner.peek() == "{"
        is_of_objects |= is_object and index == 0
        if not is_of_objects:
            scanner.value()
        elif not is_object:
            raise _not_a_record(scanner)
        elif found := scanner.look():
            yield JsonRecord(scanner.line, scanner.take(found), found.value, keys)
        else:
            raise too_long(scanner.place)


def _not_a_record(scanner: Scanner) -> InputError:
    scanner.look()  # which says so if it is not even JSON
    return InputError(f"{scanner.place}: this is not a JSON object. Give {SHAPES}.")
