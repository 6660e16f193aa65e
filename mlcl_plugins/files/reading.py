"""The one way in: every text file is read here, as lines, numbers or JSON."""

import itertools
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mlcl_plugins.files.decoding import Text, open_bytes
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.options import PathLike as PathLike

MAX_LINE_CHARACTERS = 16 * 2**20

_MAX_JSON_MIB = 256
_ARCHIVED = (".bz2", ".xz", ".zst", ".parquet")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class AmbiguousNumberError(InputError):
    """Such as 2,000."""

    as_decimal: float


def only_copy(paths: Iterable[Path]) -> Path | None:
    """The one file that has some role in a folder. An archived copy beside it is no rival."""
    found = sorted(paths)
    found = [path for path in found if path.suffix.lower() not in _ARCHIVED] or found
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} have the same role. Keep one of them there.")
    return found[0] if found else None


def numbered_lines(
    path: PathLike, *, max_characters: int = MAX_LINE_CHARACTERS
) -> Iterator[tuple[int, str]]:
    """Yield (line number from 1, text without its line ending), each as soon as it is there.

    Only LF or CRLF ends a line, so a stray CR never shifts one file against another. The
    exception is a file with no LF at all, as old spreadsheets on the Mac save.
    """
    return lines_of(Text(path), max_characters)


def lines_of(text: Text, max_characters: int = MAX_LINE_CHARACTERS) -> Iterator[tuple[int, str]]:
    """`numbered_lines`, for a text that is open already."""
    for lines in _split_lines(text, max_characters):
        for number, line in lines:
            yield number, text.check(line, number).rstrip("\r\n")


def ended_lines(text: Text) -> Iterator[tuple[int, str]]:
    """The same lines with their endings, and yet to be checked."""
    return itertools.chain.from_iterable(_split_lines(text))


def arriving_lines(path: PathLike) -> Iterator[list[str]]:
    """The same lines, in the groups that they arrive in: no group waits for more of a pipe."""
    text = Text(path)
    for lines in _split_lines(text):
        yield [text.check(line, number).rstrip("\r\n") for number, line in lines]


def _split_lines(
    text: Text, max_characters: int = MAX_LINE_CHARACTERS
) -> Iterator[list[tuple[int, str]]]:
    """Each block's numbered lines, without the byte-order marks that joined files hold."""
    ending, rest, number = "", "", 1
    for block in text:
        if not ending:
            only_cr = "\r" in block and "\n" not in block and os.path.isfile(text.path)
            ending = "\r" if only_cr else "\n"
        *lines, last = block.split(ending)
        if lines:
            lines[0], rest = rest + lines[0], ""
        rest += last
        if len(lines[0] if lines else rest) > max_characters:
            raise InputError(
                f"{text.path}:{number}: the line is longer than {max_characters:,} "
                "characters. Put one record on each line."
            )
        if lines:
            yield list(enumerate((line.lstrip("\ufeff") + ending for line in lines), number))
            number += len(lines)
    if rest:
        yield [(number, rest.lstrip("\ufeff"))]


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
    counts, last_filled = {}, 0
    for name, lines in files.items():
        number = 0
        for number, line in lines:
            if line.strip():
                last_filled = max(last_filled, number)
        counts[name] = number
    if last_filled > min(counts.values()):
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


def parse_number(text: str, place: str, *, what: str = "value", at_most: float = math.inf) -> float:
    """A finite number, with a decimal point or a decimal comma.

    `2,000` is ambiguous, unless two thousand is more than the value can be (`at_most`).
    """
    spelled = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    whole, decimal = spelled.replace(",", ""), spelled.replace(",", ".")
    if _THOUSANDS.fullmatch(spelled) and abs(int(whole)) <= at_most:
        error = AmbiguousNumberError(
            f"{place}: the {what} {excerpt(text)} is ambiguous, since the comma may mark "
            f"thousands or decimals. Write {whole} or {float(decimal):g}."
        )
        error.as_decimal = float(decimal)
        raise error
    if _NUMBER.fullmatch(spelled) and math.isfinite(value := float(decimal)):
        return value
    raise InputError(f"{place}: the {what} {excerpt(text)} is not a finite number. Correct it.")


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.strip()))


def parse_json(text: str | bytes, place: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (RecursionError, ValueError) as error:
        raise json_fault(error, place) from None


def json_fault(error: RecursionError | ValueError, place: str) -> InputError:
    """Python refuses some JSON that is valid, which must not be called invalid."""
    if isinstance(error, RecursionError):
        return InputError(f"{place}: the JSON is nested too deeply. Flatten it.")
    if "integer string conversion" in str(error):
        return InputError(f"{place}: a number has too many digits. Put it in quotes.")
    return InputError(f"{place}: this is not valid JSON ({error}). Correct it.")


def read_json(path: PathLike) -> Any:
    with open_bytes(path) as stream:
        content = b"".join(itertools.islice(iter(lambda: stream.read(2**20), b""), _MAX_JSON_MIB))
        if stream.read(1):
            raise InputError(f"{path} holds more than {_MAX_JSON_MIB} MiB. Give a smaller file.")
    return parse_json(content, str(path))


def without_surrogates(text: str) -> str:
    """JSON escapes can spell half an emoji, which no output file can hold."""
    return _SURROGATE.sub("\ufffd", text)
