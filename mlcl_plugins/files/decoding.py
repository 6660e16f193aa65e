"""From a path to its text, in blocks: xopen decompresses, and chardet names the encoding."""

import codecs
import functools
import io
import itertools
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

from xopen import xopen

from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.options import PathLike, current_reading

MAX_EXPANSION = 200  # text compresses about 5 to 1; past this ratio it is a bomb...
FREE_EXPANSION_BYTES = 256 * 2**20  # ...once it is also this large
MAX_BLANK_LINES = 2**21  # in a row; twice the rows of a spreadsheet
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_BLOCK_BYTES = 2**16
_OPENING_CHARACTERS = 1024
_LOOK_AHEAD_BYTES = 2**18
_SAMPLE_BYTES = 2**9  # more guesses no better, and one stray byte in it hides that a file is UTF-8
_FAR_FROM_OTHER_LETTERS = re.compile(rb"(?<=[\0-\x7f]{20})[\0-\x7f]+(?=[\0-\x7f]{20})")
_LEAST_CONFIDENCE = 0.02  # of chardet's; below it, most of its guesses are wrong
_BINARY_FORMATS = {
    b"PK\x03\x04": "a zip archive, a workbook or a checkpoint",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
}


@contextmanager
def open_bytes(path: PathLike) -> Iterator[io.BufferedReader]:
    """Open a file, or `-` for standard input, and decompress it if its content is compressed."""
    with ExitStack() as stack:
        source = _standard_input(stack) if str(path) == "-" else _nameless_file(path, stack)
        is_text = re.match(rb"BZh\D", source.peek(4))  # xopen would take it for bzip2
        stream = source if is_text else xopen(source, "rb", threads=0)
        if stream is source:
            yield source
            return
        try:
            yield stack.enter_context(io.BufferedReader(cast(io.RawIOBase, stream)))
        except (InputError, UnicodeError):
            raise
        except Exception as error:  # each of xopen's back ends has errors of its own
            raise InputError(
                f"{path}: the compressed data is damaged or cut short ({error}). "
                "Copy the file again."
            ) from None


class Text:
    """The text of a file, once, a block at a time. A pipe's text comes as soon as it arrives.

    A byte that the encoding does not explain becomes a lone surrogate, for `check` to report.
    """

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        """`encoding` is for a format that prescribes one."""
        self.path, self._named = path, encoding or current_reading().options.encoding
        self.encoding = "utf-8"  # settled by the time that the first text beyond ASCII is given
        self.mark = ""  # the byte-order mark, if the text starts with one
        self._unread = self._bounded_blocks()

    def __iter__(self) -> Iterator[str]:
        return self._unread

    def opening(self, characters: int = _OPENING_CHARACTERS) -> str:
        """How the text starts, without the blanks before it. Nothing is used up."""
        seen = ""
        for block in self._unread:
            seen += block
            if len(seen.lstrip()) >= characters or len(seen) > characters + 16 * _BLOCK_BYTES:
                break
        self._unread = itertools.chain([seen], self._unread)
        return seen.lstrip("\ufeff").lstrip()

    def check(self, piece: str, line: int) -> str:
        """Return a piece of this file that starts on `line`, or refuse it if it is not text."""
        if "\0" in piece:
            line += piece.count("\n", 0, piece.index("\0"))
            raise InputError(
                f"{self.path}:{line}: text holds no NUL byte, and this line does. "
                "Remove it, or save the file as UTF-8."
            )
        if not piece.isascii() and (stray := re.search("[\udc80-\udcff]", piece)):
            line += piece.count("\n", 0, stray.start())
            raise InputError(
                f"{self.path}:{line}: this is not {self.encoding.upper()} text. "
                "Save it as UTF-8, or name its encoding with --encoding "
                "(gb18030 for Chinese, cp1252 for Western Windows)."
            )
        return piece

    def _bounded_blocks(self) -> Iterator[str]:
        """Text that outgrows its file is measured first, since reading a bomb takes minutes."""
        size = os.path.getsize(self.path) if os.path.isfile(self.path) else math.inf
        read, blank_lines, measured = 0, 0, False
        for block in self._blocks():
            if not read and block.startswith("\ufeff"):
                self.mark = "\ufeff"
            read += len(block)
            if read > size + _BLOCK_BYTES and not measured:
                _refuse_bomb(self.path, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * size))
                measured = True
            blank_lines = blank_lines + block.count("\n") if block.isspace() else 0
            if blank_lines > MAX_BLANK_LINES:
                raise InputError(
                    f"{self.path}: more than {MAX_BLANK_LINES:,} lines in a row are blank. "
                    "Remove them."
                )
            yield block

    def _blocks(self) -> Iterator[str]:
        with open_bytes(self.path) as stream:
            block = stream.read1(_BLOCK_BYTES)
            _refuse_binary(self.path, block)
            while block and block.isascii() and b"\0" not in block:  # which tells chardet nothing
                yield block.decode()
                block = stream.read1(_BLOCK_BYTES)
            if not block:
                return
            if os.path.isfile(self.path):
                block += stream.read(_LOOK_AHEAD_BYTES)
            elif not block.endswith(b"\n"):
                block += stream.read1(_BLOCK_BYTES)  # a character may be cut in two
            self.encoding = _encoding_of(self.path, block, self._named)
            errors = "strict" if self.encoding.endswith(("-le", "-be")) else "surrogateescape"
            decoder = codecs.getincrementaldecoder(self.encoding)(errors)
            try:
                while block:
                    yield decoder.decode(block)
                    block = stream.read1(_BLOCK_BYTES)
                yield decoder.decode(b"", final=True)
            except UnicodeError:
                raise InputError(
                    f"{self.path} is not valid {self.encoding.upper()}. Save it as UTF-8."
                ) from None


def _standard_input(stack: ExitStack) -> io.BufferedReader:
    if isinstance(sys.stdin.buffer, io.BufferedReader):
        return sys.stdin.buffer
    stand_in: io.BufferedReader = io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
    stack.callback(stand_in.detach)
    return stand_in


def _nameless_file(path: PathLike, stack: ExitStack) -> io.BufferedReader:
    """xopen would believe a name, and a browser may unzip a download and keep its `.gz`."""
    try:
        file = stack.enter_context(io.FileIO(path))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a file.") from None
    file.name = ""
    return io.BufferedReader(file, _BLOCK_BYTES)


def _refuse_binary(path: PathLike, head: bytes) -> None:
    for magic, kind in _BINARY_FORMATS.items():
        if head.startswith(magic):
            raise InputError(
                f"{path}: this is {kind}, not text. Give a plain or compressed text file."
            )


def _encoding_of(path: PathLike, head: bytes, named: str | None) -> str:
    """--encoding spares the files that are Unicode, since one command reads several."""
    import chardet  # slow to load, and ASCII does without

    # Amid much ASCII, chardet misses the few other letters. UTF-16 must keep all its bytes.
    guess = chardet.detect(
        head if b"\0" in head else _FAR_FROM_OTHER_LETTERS.sub(b"", head),
        max_bytes=_SAMPLE_BYTES,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        compat_names=False,
        prefer_superset=True,
    )
    found = guess["encoding"] if guess["confidence"] >= _LEAST_CONFIDENCE else None
    if not (found and found.startswith("utf")):
        found = None if b"\0" in head else found  # a damaged file, for `Text.check` to report
        if found and not named:
            _tell_of_guess(str(path), found)
        found = named or found or "utf-8"
    # These codecs would swallow the byte-order mark, which a table's writer puts back as it came.
    if found in ("utf-16", "utf-32"):
        return found + ("-le" if head.startswith(codecs.BOM_UTF16_LE) else "-be")
    return found.removesuffix("-sig")


@functools.lru_cache(64)  # a command may read a file several times
def _tell_of_guess(path: str, encoding: str) -> None:
    note(f"{path} is not UTF-8, and is read as {encoding}. If that is wrong, give --encoding.")


def _refuse_bomb(path: PathLike, budget: float) -> None:
    with open_bytes(path) as stream:
        while block := stream.read(16 * _BLOCK_BYTES):
            budget -= len(block)
            if budget < 0:
                raise InputError(
                    f"{path}: the file expands to more than {MAX_EXPANSION} times its size. "
                    "If that is intended, decompress it first."
                )
