"""The records of a JSON text of any size. ijson follows its structure, and `json` reads each."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import ijson

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import MAX_LINE_CHARACTERS, json_fault

MAX_WRAPPERS = 3  # objects around the array of records

_AFTER_BRACE_OR_LINE = re.compile(r"(?<=[{}\n])")
# `json` writes and reads NaN, half an emoji and long numbers, so ijson is shown digits instead.
_BEYOND_IJSON = re.compile(r"NaN|Infinity|(?<=\\u)[dD]|\d{20,}")
_MAY_END_A_STRING = re.compile(r'(?<!\\)"|\\\\"')
_OPENING, _CLOSING = ("start_map", "start_array"), ("end_map", "end_array")


class Part(NamedTuple):
    """An object, or what stands between two. Together, the parts are the whole text."""

    text: str
    line: int = 0
    within: tuple[str, ...] | None = None  # the keys that lead to a member; None between members


def json_parts(text: Text, *, in_arrays: bool) -> Iterator[Part]:
    """Cut out the members of arrays, or else the outermost values. Only an object has its text."""
    keys: list[str | None] = []  # for each open object its latest key, and None for an array
    held: list[str] = []
    record: Part | None = None  # the one that is open
    depth = size = 0  # of that record
    for line, piece, events in _parsed_pieces(text):
        held.append(piece)
        size += len(piece) if record else 0
        if record and size > MAX_LINE_CHARACTERS:
            raise _too_long(text, record.line)
        for event, value in events:
            if record:
                depth += (event == "start_map") - (event == "end_map")
                if not depth:
                    yield record._replace(text="".join(held))
                    held, record = [], None
            elif event == "map_key":
                keys[-1] = value
            elif event in _CLOSING:
                keys.pop()
            elif (within := _place_of_member(keys, in_arrays)) is not None and event == "start_map":
                yield Part("".join(held).removesuffix("{"))
                held, record, depth, size = ["{"], Part("", line, within), 1, 0
            else:
                if within is not None:
                    yield Part("", line, within)
                if event in _OPENING:
                    keys.append("" if event == "start_map" else None)
    yield Part("".join(held))


def _place_of_member(keys: list[str | None], in_arrays: bool) -> tuple[str, ...] | None:
    """The keys that lead here, if a record may stand here."""
    if not in_arrays:
        return None if keys else ()
    named = tuple(key for key in keys[:-1] if key is not None)
    return named if keys[len(named) :] == [None] and len(named) <= MAX_WRAPPERS else None


def _parsed_pieces(text: Text) -> Iterator[tuple[int, str, list[tuple[str, Any]]]]:
    """Each piece with its line and ijson's events. An object starts or ends where a piece ends."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    line, unsent, in_string = 1, [], False
    try:
        for piece in _pieces(text):
            text.check(piece, line)
            unsent.append(piece.lstrip("\ufeff"))
            if not in_string or _MAY_END_A_STRING.search(piece):  # ijson would reread all of it
                parser.send(_BEYOND_IJSON.sub("1111", "".join(unsent)).encode())
                unsent.clear()
                in_string = piece[-1] in "{}" and not (events and events[-1][0].endswith("_map"))
            yield line, piece, events
            events.clear()
            line += piece[-1] == "\n"
        parser.close()
    except (ijson.JSONError, ArithmeticError) as error:
        cause = str(error).splitlines()[0].replace("premature EOF", "the file ends too soon")
        raise json_fault(ValueError(cause), f"{text.path}:{line}") from None


def _pieces(text: Text) -> Iterator[str]:
    rest, lines = "", 1
    for block in text:
        *pieces, last = _AFTER_BRACE_OR_LINE.split(block)
        if pieces:
            pieces[0], rest = rest + pieces[0], ""
        yield from pieces
        rest, lines = rest + last, lines + block.count("\n")
        if len(rest) > MAX_LINE_CHARACTERS:
            raise _too_long(text, lines)
    if rest:
        yield rest


def _too_long(text: Text, line: int) -> InputError:
    return InputError(
        f"{text.path}:{line}: the JSON value is longer than {MAX_LINE_CHARACTERS:,} characters. "
        "Give an object for each record."
    )
