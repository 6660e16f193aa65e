"""The one way in: every text file is read here, whatever its compression and encoding."""

import codecs
import gzip
import io
import json
import math
import os
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

from mlcl_plugins.files.errors import InputError, excerpt

PathLike = str | Path

ENCODING_VARIABLE = "MLCL_ENCODING"  # set by --encoding, so that it reaches child processes
MAX_LINE_CHARACTERS = 16 * 2**20
MAX_EXPANSION = 200  # text compresses about 5 to 1; past this ratio it is a bomb...
FREE_EXPANSION_CHARACTERS = 256 * 2**20  # ...once it is also this large

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY_FORMATS = {
    b"PK\x03\x04": "a zip archive, a workbook or a checkpoint",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SNIFF_BYTES = 2**16


@contextmanager
def open_bytes(path: PathLike) -> Iterator["io.BufferedReader[Any]"]:
    """Open a file, or `-` for standard input, and gunzip it if its content is gzip."""
    with ExitStack() as stack:
        try:
            source = sys.stdin.buffer if str(path) == "-" else stack.enter_context(open(path, "rb"))
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            raise InputError(f"{path}: {error.strerror}. Give the path of a file.") from None
        stream = io.BufferedReader(cast(io.RawIOBase, source), _SNIFF_BYTES)
        stack.callback(stream.detach)
        if stream.peek(2)[:2] == b"\x1f\x8b":
            unzipped = stack.enter_context(gzip.GzipFile(fileobj=stream))
            stream = io.BufferedReader(cast(io.RawIOBase, unzipped), _SNIFF_BYTES)
        try:
            yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(
                f"{path}: the gzip data is damaged or cut short ({error}). Copy the file again."
            ) from None


def numbered_lines(
    path: PathLike, *, max_characters: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, str]]:
    """Yield (line number from 1, text without its line ending), lazily.

    Only LF or CRLF ends a line, so a stray CR never shifts one file against another. The
    exception is a file with no LF at all, as old spreadsheets on the Mac save.
    """
    with open_bytes(path) as stream:
        head = stream.peek(_SNIFF_BYTES)
        encoding = _encoding(path, head)
        only_cr = b"\n" not in head and b"\r" in head and os.path.isfile(path)
        errors = "strict" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        text = io.TextIOWrapper(stream, encoding, errors, newline="\r" if only_cr else "\n")
        budget = _expansion_budget(path)
        try:
            for number, raw in enumerate(iter(lambda: text.readline(max_characters + 2), ""), 1):
                line = raw.rstrip("\r\n").lstrip("\ufeff")  # joined files hold inner marks
                budget -= len(raw)
                if len(raw) > max_characters + 1:
                    raise InputError(
                        f"{path}:{number}: the line is longer than {max_characters:,} "
                        "characters. Put one record on each line."
                    )
                if budget < 0:
                    raise InputError(
                        f"{path}:{number}: the file expands to more than {MAX_EXPANSION} times "
                        "its size. If that is intended, decompress it first."
                    )
                if "\0" in line:
                    raise InputError(
                        f"{path}:{number}: text holds no NUL byte, and this line does. Remove it."
                    )
                if _UNDECODED.search(line):
                    raise InputError(
                        f"{path}:{number}: this is not {encoding.removesuffix('-sig').upper()} "
                        "text. Save it as UTF-8, or name its encoding with --encoding "
                        "(gb18030 for Chinese, cp1252 for Western Windows)."
                    )
                yield number, line
        except UnicodeError:
            raise InputError(f"{path} is not valid {encoding.upper()}. Save it as UTF-8.") from None
        finally:
            if not stream.closed:
                text.detach()


def read_lines(path: PathLike) -> list[str]:
    return [line for _, line in numbered_lines(path)]


def read_parallel(*paths: PathLike) -> list[list[str]]:
    """Read files that must match line for line. Surplus blank lines at the end shift nothing."""
    contents = [read_lines(path) for path in paths]
    count = _common_length(
        {str(p): enumerate(lines, 1) for p, lines in zip(paths, contents, strict=True)}
    )
    return [lines[:count] for lines in contents]


def count_parallel(*paths: PathLike) -> int:
    """The number of lines that `read_parallel` would give, without holding them."""
    return _common_length({str(path): numbered_lines(path) for path in paths})


def _common_length(files: dict[str, Iterable[tuple[int, str]]]) -> int:
    counts, filled = {}, 0
    for name, lines in files.items():
        number = 0
        for number, line in lines:
            filled = max(filled, number * bool(line.strip()))
        counts[name] = number
    if filled > min(counts.values()):
        require_equal_counts(counts)
    return min(counts.values())


def require_equal_counts(counts: dict[str, int]) -> None:
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count:,}" for name, count in counts.items())
        raise InputError(f"unequal line counts: {listed}. These files must match line for line.")


def parse_number_quickly(text: str, place: str, *, what: str) -> float:
    """`parse_number`, for the machine-written files that hold millions."""
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    return parse_number(text, place, what=what)


def parse_number(text: str, place: str, *, what: str = "value") -> float:
    """A finite number, with a decimal point or a decimal comma."""
    spelled = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    if _NUMBER.fullmatch(spelled) and math.isfinite(value := float(spelled.replace(",", "."))):
        return value
    raise InputError(f"{place}: the {what} {excerpt(text)} is not a finite number. Correct it.")


def parse_json(text: str, place: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except RecursionError:
        raise InputError(f"{place}: the JSON is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise InputError(f"{place}: this is not valid JSON ({error}). Correct it.") from None


def read_json(path: PathLike) -> Any:
    lines = numbered_lines(path, max_characters=FREE_EXPANSION_CHARACTERS)
    return parse_json("\n".join(line for _, line in lines), str(path))


def without_surrogates(text: str) -> str:
    """JSON escapes can spell half an emoji, which no output file can hold."""
    return _SURROGATE.sub("\ufffd", text)


def _encoding(path: PathLike, head: bytes) -> str:
    for magic, kind in _BINARY_FORMATS.items():
        if head.startswith(magic):
            raise InputError(
                f"{path}: this is {kind}, not text. Give a plain or gzipped text file."
            )
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    even_zeros, odd_zeros = head[::2].count(0), head[1::2].count(0)
    if abs(even_zeros - odd_zeros) > len(head) // 8:
        return "utf-16-be" if even_zeros > odd_zeros else "utf-16-le"
    fallback = os.environ.get(ENCODING_VARIABLE)
    return fallback if fallback and not _is_utf8(path, head) else "utf-8"


def _is_utf8(path: PathLike, head: bytes) -> bool:
    """--encoding applies only to files that need it, since one command reads several."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        if not os.path.isfile(path):  # a pipe can be read only once
            decoder.decode(head)
            return True
        with open_bytes(path) as stream:
            while block := stream.read(2**20):
                decoder.decode(block)
    except UnicodeDecodeError:
        return False
    return True


def _expansion_budget(path: PathLike) -> float:
    if not os.path.isfile(path):
        return math.inf
    return max(FREE_EXPANSION_CHARACTERS, MAX_EXPANSION * os.path.getsize(path))
