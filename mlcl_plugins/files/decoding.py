"""From a path to its text, in blocks: xopen decompresses, and chardet tells Unicode's forms."""

import codecs
import io
import itertools
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast

from xopen import xopen

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.options import current_reading

PathLike = str | Path

MAX_EXPANSION = 200  # text compresses about 5 to 1; past this ratio it is a bomb...
FREE_EXPANSION_BYTES = 256 * 2**20  # ...once it is also this large
MAX_BLANK_LINES = 2**21  # in a row; twice the rows of a spreadsheet
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_BLOCK_BYTES = 2**16
_OPENING_CHARACTERS = 1024
_UNICODE = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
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
        self.path, self._prescribed = path, encoding
        self._encoding = "utf-8"
        self._unread = self._bounded_blocks()

    def __iter__(self) -> Iterator[str]:
        return self._unread

    def opening(self) -> str:
        """How the text starts, without the blanks before it. Nothing is used up."""
        seen = ""
        for block in self._unread:
            seen += block
            if len(seen.lstrip()) >= _OPENING_CHARACTERS or len(seen) > 16 * _BLOCK_BYTES:
                break
        self._unread = itertools.chain([seen], self._unread)
        return seen.lstrip().lstrip("\ufeff")

    def check(self, piece: str, line: int) -> None:
        """Refuse a piece of this file that is not text."""
        if "\0" in piece:
            raise InputError(
                f"{self.path}:{line}: text holds no NUL byte, and this line does. Remove it."
            )
        if not piece.isascii() and re.search("[\udc80-\udcff]", piece):
            raise InputError(
                f"{self.path}:{line}: this is not {self._encoding.removesuffix('-sig').upper()} "
                "text. Save it as UTF-8, or name its encoding with --encoding "
                "(gb18030 for Chinese, cp1252 for Western Windows)."
            )

    def _bounded_blocks(self) -> Iterator[str]:
        """Text that outgrows its file is measured first, since reading a bomb takes minutes."""
        size = os.path.getsize(self.path) if os.path.isfile(self.path) else math.inf
        read, blank_lines, measured = 0, 0, False
        for block in self._blocks():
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
            unicode_form = _unicode_form(block)
            while not unicode_form and block and block.isascii():  # which tells nothing yet
                yield block.decode()
                block = stream.read1(_BLOCK_BYTES)
            self._encoding = unicode_form or self._prescribed or _utf8_or_named(self.path, block)
            is_wide = self._encoding.startswith(("utf-16", "utf-32"))
            errors = "strict" if is_wide else "surrogateescape"
            decoder = codecs.getincrementaldecoder(self._encoding)(errors)
            try:
                while block:
                    yield decoder.decode(block)
                    block = stream.read1(_BLOCK_BYTES)
                yield decoder.decode(b"", final=True)
            except UnicodeError:
                raise InputError(
                    f"{self.path} is not valid {self._encoding.upper()}. Save it as UTF-8."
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


def _unicode_form(head: bytes) -> str | None:
    """UTF-16, UTF-32, or UTF-8 with a byte-order mark."""
    if head.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        sample = head[:4]  # the mark decides, so that a bad byte is reported where it is
    elif b"\0" in head:
        # chardet wants more than a few characters, and takes a terminal's colours for binary.
        sample = head * 8 if len(head) < 16 else head
        sample = sample.replace(b"\x1b", b" ")
    else:
        return None
    import chardet  # slow to load, and most files do without

    found = chardet.detect(
        sample, include_encodings=_UNICODE, no_match_encoding=None, compat_names=False
    )
    return found["encoding"]


def _utf8_or_named(path: PathLike, block: bytes) -> str:
    """--encoding applies only to files that need it, since one command reads several."""
    named = current_reading().options.encoding
    if not named:
        return "utf-8"
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        if os.path.isfile(path):
            with open_bytes(path) as stream:
                while block := stream.read(_BLOCK_BYTES):
                    decoder.decode(block)
        else:  # a pipe can be read only once
            decoder.decode(block)
    except UnicodeDecodeError:
        return named
    return "utf-8"


def _refuse_bomb(path: PathLike, budget: float) -> None:
    with open_bytes(path) as stream:
        while block := stream.read(16 * _BLOCK_BYTES):
            budget -= len(block)
            if budget < 0:
                raise InputError(
                    f"{path}: the file expands to more than {MAX_EXPANSION} times its size. "
                    "If that is intended, decompress it first."
                )
