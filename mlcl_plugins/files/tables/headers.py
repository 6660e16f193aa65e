"""How a delimited table is laid out: its delimiter, and its header if it has one."""

import re
from dataclasses import dataclass
from pathlib import Path

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables.columns import Columns, plain
from mlcl_plugins.files.tables.quoting import split

Head = list[tuple[int, str]]  # a file's first numbered lines

_HEADER_WITHIN = 10  # a title may stand above the header
_DELIMITERS = ("\t", ",", ";", "|")
# A first row of these is a header with the wrong names, and not data.
_HEADER_WORDS = {"question", "answer", "prompt", "reply", "input", "output", "source", "target"}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]  # the header's, or else the known columns
    header: str | None = None  # its line
    header_line: int = 0


def find_layout(path: PathLike, head: Head, columns: Columns) -> Layout:
    for number, line in head[:_HEADER_WITHIN]:
        for delimiter in _DELIMITERS:
            names = split(line, delimiter)
            if not columns.missing(names):
                columns.refuse_rivals(names, f"{path}:{number}")
                return Layout(delimiter, names, line, number)
    delimiter = _guess_delimiter(path, head)
    number, line = head[0]
    for candidate in [delimiter] if delimiter in line else _DELIMITERS:
        _refuse_partial_header(split(line, candidate), columns, f"{path}:{number}")
    return Layout(delimiter, columns.names)


def _guess_delimiter(path: PathLike, head: Head) -> str:
    """Without a header, commas count only in a .csv file, since prose is full of them."""
    if ".csv" not in [suffix.lower() for suffix in Path(path).suffixes]:
        return "\t"

    def agreeing_lines(delimiter: str) -> int:
        widths = [len(split(line, delimiter)) for _, line in head]
        return max((widths.count(width) for width in set(widths) if width > 1), default=0)

    return max(("\t", ";", ","), key=agreeing_lines)


def _refuse_partial_header(names: list[str], columns: Columns, place: str) -> None:
    familiar = len({plain(name) for name in names} & _HEADER_WORDS) > 1
    are_short = all(re.fullmatch(r"[\w -]{0,30}", name) for name in names)
    if are_short and (familiar or columns.places(names)):
        raise InputError(
            f"{place}: the header has no column '{columns.missing(names)[0]}', only "
            f"{', '.join(names[:30])}. Name {columns.wanted}."
        )
