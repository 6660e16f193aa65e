"""The records of a JSON file: an object on each line, or an array of them, perhaps wrapped."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.reading import MAX_LINE_CHARACTERS, ended_lines, parse_json
from mlcl_plugins.files.tables.columns import Columns
from mlcl_plugins.files.tables.json_arrays import MAX_WRAPPERS, Part, json_parts
from mlcl_plugins.files.tables.rows import BadRowError, Frame, OnFault

SHAPES = 'one object on each line, an array of objects, or {"data": [such an array]}'

_LIKE_JSON = re.compile(r'(\[\s*)?\{\s*("[^"]*"\s*:|\n)|\[\s*(\[\s*"|\n|\]\s*$)')
_OPENS_MORE_LINES = re.compile(r"\[|[^\n]*[\[{]\s*\n(?!\{)|[^\n]*\[\s*\n")
_OBJECT_ON_SECOND_LINE = re.compile(r"[^\n]*\n\s*\{[^\n]*\}\s*(\n|$)")


class JsonRecord(NamedTuple):
    line: int  # its first
    raw: str
    value: dict[str, Any]


class SpeltFloat(float):
    """A number that remembers its spelling, since a float would change 1E400 or a long decimal."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def is_json(text: Text) -> bool:
    opening = text.opening()
    if _suffixes(text) & {".json", ".ndjson"} and opening.startswith(("[", "{")):
        return True
    return ".jsonl" in _suffixes(text) or bool(_LIKE_JSON.match(opening))


def json_records(
    text: Text, columns: Columns, frame: Frame, on_fault: OnFault
) -> Iterator[JsonRecord]:
    """An object is a wrapper if it lacks the columns, and holds an array of objects.

    Only in JSON lines does the next line show where to go on after a fault.
    """
    opening, first, length = _first_object(text)
    if first is None:  # an array, a long wrapper, or a first line that is damaged
        is_named = bool(_suffixes(text) & {".jsonl", ".ndjson"})
        has_lines = is_named or bool(_OBJECT_ON_SECOND_LINE.match(opening))
        in_arrays = not has_lines or bool(_OPENS_MORE_LINES.match(opening))
    else:
        in_arrays = _holds_objects(first, MAX_WRAPPERS) and not columns.fit(list(first))
    if in_arrays or "\n" in opening[:length]:
        return _in_parts(text, json_parts(text, in_arrays=in_arrays), columns, frame)
    return _in_lines(text, on_fault)


def _suffixes(text: Text) -> set[str]:
    return {suffix.lower() for suffix in Path(text.path).suffixes}


def _first_object(text: Text) -> tuple[str, dict[str, Any] | None, int]:
    """How the text starts, and the object that stands whole there, with its length."""
    for size in (1, MAX_LINE_CHARACTERS // 16, MAX_LINE_CHARACTERS):
        if not (opening := text.opening(size)).startswith("{"):
            break
        with suppress(ValueError, RecursionError):
            return opening, *json.JSONDecoder().raw_decode(opening)
    return opening, None, 0


def _holds_objects(value: object, depth: int) -> bool:
    if isinstance(value, dict) and depth:
        return any(_holds_objects(inner, depth - 1) for inner in value.values())
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _in_lines(text: Text, on_fault: OnFault) -> Iterator[JsonRecord]:
    for number, line in ended_lines(text):
        if line.strip():
            try:
                text.check(line, number)
                yield _record(text, number, line)
            except InputError as error:
                on_fault(BadRowError(str(error), number, line))


def _in_parts(
    text: Text, parts: Iterator[Part], columns: Columns, frame: Frame
) -> Iterator[JsonRecord]:
    """Of wrapped arrays, the one whose first object has the columns. All else goes to `frame`."""
    are_records: dict[tuple[str, ...], bool] = {(): True}  # by the keys that lead to an array
    taken: tuple[str, ...] | None = None
    unfit: JsonRecord | None = None
    between: list[str] = []
    for raw, line, within in parts:
        if within is not None and within not in are_records:
            first = _record(text, line, raw) if raw else None
            are_records[within] = bool(first and columns.fit(list(first.value)))
            unfit = unfit or first
        if within is None or not are_records[within]:
            between.append(raw)
            continue
        gap, between = "".join(between), []
        if taken is None:
            taken, frame.opening = within, gap.lstrip("\ufeff")
            frame.separator = "," if "[" in gap else "\n"
        elif within != taken:
            raise InputError(
                f"{text.path}:{line}: both {excerpt('.'.join(taken))} and "
                f"{excerpt('.'.join(within))} hold records. Save each in a file of its own."
            )
        elif gap.strip() in ("", ","):
            frame.separator = gap
        yield _record(text, line, raw)
    frame.closing = "".join(between)
    if taken is None and unfit:
        yield unfit  # for the table to say what it lacks


def _record(text: Text, line: int, raw: str) -> JsonRecord:
    place = f"{text.path}:{line}"
    if not raw or not isinstance(value := parse_json(raw, place, parse_float=SpeltFloat), dict):
        raise InputError(f"{place}: this is not a JSON object. Give {SHAPES}.")
    return JsonRecord(line, raw, value)
