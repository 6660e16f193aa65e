"""A window on a JSON text of any size."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.reading import MAX_LINE_CHARACTERS, json_fault

_BLANKS = re.compile(r"[\s\ufeff]*")
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*([{\]]|\Z)")
_LONGEST_TOKEN = len(r"\ud83d\ude00")


class Found(NamedTuple):
    value: Any
    length: int


class Scanner:
    """`json` reads the values; this steps over what stands between them."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.line = 1
        self._blocks = iter(text)
        self._decoder = json.JSONDecoder()
        self._window, self._at = "", 0

    @property
    def place(self) -> str:
        return f"{self.text.path}:{self.line}"

    def peek(self) -> str:
        """Skip blanks, and give the next character. It is empty at the end."""
        while True:
            blanks = _BLANKS.match(self._window, self._at)
            assert blanks
            self._advance(blanks.end() - self._at)
            if self._at < len(self._window) or not self._widen():
                return self._window[self._at : self._at + 1]

    def expect(self, character: str) -> None:
        if self.peek() != character:
            raise self.unexpected(f"'{character}'")
        self._advance(1)

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each member of an array or object, which the caller must read."""
        self.expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._advance(1)
                yield
        if self.peek() != closing:
            raise self.unexpected(f"',' or '{closing}'")
        self._advance(1)

    def look(self) -> Found | None:
        """The value that starts here, or None if it is longer than a record may be."""
        while True:
            try:
                value, end = self._decoder.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                if is_cut and len(self._window) - self._at > MAX_LINE_CHARACTERS:
                    return None
                if not is_cut or not self._widen():
                    raise self._invalid(error) from None
            except (RecursionError, ValueError) as error:
                raise json_fault(error, self.place) from None
            else:
                may_go_on = isinstance(value, int | float) and self._is_near_end(end)
                length = end - self._at
                if not may_go_on or not self._widen():
                    return Found(value, length) if length <= MAX_LINE_CHARACTERS else None

    def take(self, found: Found) -> str:
        """Step over what `look` found, and give its text."""
        raw = self._window[self._at : self._at + found.length]
        self.text.check(raw, self.line)
        self._advance(found.length)
        return raw

    def value(self) -> Any:
        if not (found := self.look()):
            raise too_long(self.place)
        self.take(found)
        return found.value

    def opens_objects(self) -> bool:
        return bool(_ARRAY_OF_OBJECTS.match(self._window, self._at))

    def skip_line(self) -> None:
        while (end := self._window.find("\n", self._at)) < 0:
            self._advance(len(self._window) - self._at)
            if not self._widen():
                return
        self._advance(end - self._at)

    def unexpected(self, wanted: str) -> InputError:
        cause = f"expecting {wanted}" if self.peek() else "the file ends too soon"
        return json_fault(ValueError(cause), self.place)

    def _invalid(self, error: json.JSONDecodeError) -> InputError:
        before = self._window[self._at : error.pos]
        line = self.line + before.count("\n")
        self.text.check(self._window[error.pos : error.pos + 1], line)
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        near = excerpt(self._window[max(self._at, error.pos - 20) : error.pos + 20])
        return json_fault(error, self.place, detail=f"{cause} in line {line}, near {near}")

    def _is_near_end(self, position: int) -> bool:
        return len(self._window) - position <= _LONGEST_TOKEN

    def _advance(self, length: int) -> None:
        self.line += self._window.count("\n", self._at, self._at + length)
        self._at += length

    def _widen(self) -> bool:
        """Double what is unread, so that a long value is tried only a few times."""
        unread = self._window[self._at :]
        more, size = [], 0
        for block in self._blocks:
            more.append(block)
            size += len(block)
            if size > len(unread):
                break
        if size:
            self._window, self._at = "".join([unread, *more]), 0
        return size > 0


def too_long(place: str) -> InputError:
    return InputError(
        f"{place}: the JSON value is longer than {MAX_LINE_CHARACTERS:,} characters. "
        "Give an object for each record."
    )
