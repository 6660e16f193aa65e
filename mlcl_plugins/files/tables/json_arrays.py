"""The records of a JSON text of any size. ijson follows its structure, and `json` reads each."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import ijson

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import MAX_LINE_CHARACTERS, json_fault

MAX_WRAPPERS = 3  # objects around the array of records

_STRING = r'"(?:[^"\\\n]++|\\.?)*+"?'
_TO_OBJECT_OR_LINE_END = re.compile(rf'(?:[^"{{\n]++|{_STRING})*+[{{\n]')
# `json` writes and reads NaN, half an emoji and long numbers, so ijson is shown digits instead.
_BEYOND_IJSON = re.compile(r"NaN|Infinity|(?<=\\u)[dD]|\d{20,}")
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_OPENING, _CLOSING = ("start_map", "start_array"), ("end_map", "end_array")
_ENDS_TOO_SOON = "the file ends too soon"
_DECODER = json.JSONDecoder()


class Part(NamedTuple):
    """An object, or what stands between two. Together, the parts are the whole text."""

    text: str
    line: int = 0
    within: tuple[str, ...] | None = None  # the keys that lead to a member; None between members


def json_parts(text: Text, *, in_arrays: bool) -> Iterator[Part]:
    """Cut out the members of arrays, or else the outermost values. Only an object has its text."""
    unread, events = _Unread(text), ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    keys: list[str | None] = []  # for each open object its latest key, and None for an array
    between: list[str] = []
    try:
        while True:
            line, piece = unread.line, unread.next_piece()
            if not piece:
                break
            between.append(piece)
            parser.send(_BEYOND_IJSON.sub("1111", piece.lstrip("\ufeff")).encode())
            for event, value in events.copy():
                within = _place_of_member(keys, in_arrays)
                if event == "map_key":
                    keys[-1] = value
                elif event in _CLOSING:
                    keys.pop()
                elif event == "start_map" and within is not None:
                    yield Part("".join(between).removesuffix("{"))
                    yield Part(unread.opened_object(), line, within)
                    between = []
                    parser.send(b"}")  # ijson is spared the record's content
                else:
                    if within is not None:
                        yield Part("", line, within)
                    if event in _OPENING:
                        keys.append("" if event == "start_map" else None)
            events.clear()
        parser.close()
    except (ijson.JSONError, ArithmeticError) as error:
        cause = str(error).splitlines()[0].replace("premature EOF", _ENDS_TOO_SOON)
        raise json_fault(ValueError(cause), f"{text.path}:{line}") from None
    yield Part("".join(between))


def _place_of_member(keys: list[str | None], in_arrays: bool) -> tuple[str, ...] | None:
    """The keys that lead here, if a record may stand here."""
    if not in_arrays:
        return None if keys else ()
    named = tuple(key for key in keys[:-1] if key is not None)
    return named if keys[len(named) :] == [None] and len(named) <= MAX_WRAPPERS else None


class _Unread:
    """The rest of a text, of which about a block or a record is held at a time."""

    def __init__(self, text: Text) -> None:
        self._text, self._held, self._start, self.line = text, "", 0, 1

    def next_piece(self) -> str:
        """Up to the next line end or opening brace, with it. Empty at the end of the text."""
        while not (piece := _TO_OBJECT_OR_LINE_END.match(self._held, self._start)):
            if not self._hold_more():
                return self._take(len(self._held))
        return self._take(piece.end())

    def opened_object(self) -> str:
        """The whole object whose brace ended the last piece."""
        self._start -= 1
        while True:
            try:
                return self._take(_DECODER.raw_decode(self._held, self._start)[1])
            except json.JSONDecodeError as error:
                is_at_end = len(self._held) - error.pos <= _LONGEST_TOKEN
                if (is_at_end or error.msg.startswith("Unterminated")) and self._hold_more():
                    continue
                cause = _ENDS_TOO_SOON if error.pos == len(self._held) else error.msg
                line = self.line + self._held.count("\n", self._start, error.pos)
                raise json_fault(ValueError(cause), f"{self._text.path}:{line}") from None
            except (RecursionError, ValueError) as error:
                raise json_fault(error, f"{self._text.path}:{self.line}") from None

    def _take(self, end: int) -> str:
        taken, self._start = self._held[self._start : end], end
        self.line += taken.count("\n")
        return taken

    def _hold_more(self) -> bool:
        """Twice as much, so that a long value is not parsed anew for every block."""
        rest, more = self._held[self._start :], ""
        if len(rest) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{self._text.path}:{self.line}: the JSON value is longer than "
                f"{MAX_LINE_CHARACTERS:,} characters. Give an object for each record."
            )
        for block in self._text:
            more += block
            if len(more) > len(rest):
                break
        if more:
            self._held, self._start = self._text.check(rest + more, self.line), 0
        return bool(more)
