"""Records of delimited text. `csv.reader` reads quotes; whether a TSV has any is decided here."""

import importlib.util
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import NamedTuple, Self

from mlcl_plugins.files.reading import MAX_LINE_CHARACTERS

Lines = Iterable[tuple[int, str]]  # numbered, and with their endings

_DECISIVE_STRAYS = 100


class Record(NamedTuple):
    line: int  # its first
    raw: str
    fields: list[str]
    stray_quote: bool = False  # its quotes are not CSV's (`"Hi" she said`), and are kept as text
    unclosed: bool = False  # and one of them opens a field that runs on past its line


class Quoting(NamedTuple):
    """How a tab-separated file uses quotes."""

    is_quoted: bool
    doubts: tuple[int, int] | None = None  # a line that looks quoted, and one that says otherwise


class _Rereadable:
    """Lines, of which those that a stray quote ran over can be put back."""

    def __init__(self, lines: Lines) -> None:
        self._lines = iter(lines)
        self._again: deque[tuple[int, str]] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[int, str]:
        return self._again.popleft() if self._again else next(self._lines)

    def put_back(self, lines: list[tuple[int, str]]) -> None:
        self._again.extendleft(reversed(lines))


def _private_csv() -> ModuleType:
    """The limit on a field's size is the module's own, and the caller's must stay as it is."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2 * MAX_LINE_CHARACTERS)
    return module


_csv = _private_csv()


def plain_records(lines: Lines, delimiter: str) -> Iterator[Record]:
    """A record on each line, in which quotes are text."""
    return (Record(number, line, _plain_fields(line, delimiter)) for number, line in lines)


def quoted_records(lines: Lines, delimiter: str) -> Iterator[Record]:
    """Records as spreadsheets write them: a quoted field may hold delimiters and span lines."""
    source = _Rereadable(lines)
    for number, line in source:
        if '"' in line:
            yield _quoted_record(number, line, source, delimiter)
        else:
            yield Record(number, line, _plain_fields(line, delimiter))


def split(line: str, delimiter: str) -> list[str]:
    """The fields of one line."""
    return next(quoted_records([(0, line)], delimiter)).fields


def tsv_quoting(lines: Lines, width: int) -> Quoting:
    """Whether a tab-separated file quotes as spreadsheets do. In most, a quote is just text.

    The evidence is a field that needed quoting, or a quote at the start of every record. A field
    whose lines are each a full row is no evidence. Stray quotes count against it, one for one.
    """
    counts: Counter[str] = Counter()
    first_line: dict[str, int] = {}
    for record in quoted_records(lines, "\t"):
        for sign in _signs(record, width):
            counts[sign] += 1
            first_line.setdefault(sign, record.line)
        if record.stray_quote and counts["stray"] > counts["needed in a row"] + _DECISIVE_STRAYS:
            break
    always_opens = not counts["bare"]
    if not counts["stray"]:
        return Quoting(counts["needed"] > 0 or always_opens)
    if counts["needed in a row"] >= counts["stray"]:
        return Quoting(True)
    if always_opens and counts["opens"] > counts["stray"]:
        return Quoting(True)
    if counts["needed in a row"]:
        return Quoting(False, (first_line["needed in a row"], first_line["stray"]))
    return Quoting(False)


def _signs(record: Record, width: int) -> list[str]:
    """What a record says about its file's quotes."""
    if record.stray_quote:
        return ["stray"]
    if '"' not in record.raw:
        return ["bare"] if record.raw.strip() else []
    if _spans_full_rows(record, width):
        return ["bare"]
    signs = ["opens" if record.raw.startswith('"') else "bare"]
    if _needed_quoting(record):
        signs.append("needed")
        if len(record.fields) == width:  # two stray quotes that happen to pair seldom give a row
            signs.append("needed in a row")
    return signs


def _plain_fields(line: str, delimiter: str) -> list[str]:
    return line.rstrip("\r\n").split(delimiter)


def _quoted_record(number: int, first: str, following: _Rereadable, delimiter: str) -> Record:
    taken: list[tuple[int, str]] = []
    runs_on = False

    def lines_on_demand() -> Iterator[str]:
        nonlocal runs_on
        yield first
        runs_on, size = True, len(first)
        for later, line in following:
            taken.append((later, line))
            yield line
            size += len(line)
            if size >= MAX_LINE_CHARACTERS:
                return

    # People leave blanks after a closing quote, which a strict reader would refuse.
    trailing_blanks = re.compile(f'"[ \r]+(?=[{delimiter}]|$)')
    tidy_lines = (trailing_blanks.sub('"', line) for line in lines_on_demand())
    try:
        fields = _read(tidy_lines, delimiter, strict=True)
    except _csv.Error:
        following.put_back(taken)
        return Record(
            number, first, _plain_fields(first, delimiter), stray_quote=True, unclosed=runs_on
        )
    lines = [first, *(line for _, line in taken)]
    if any(map(trailing_blanks.search, lines)):  # some of them may be inside a field
        fields = _read(lines, delimiter, strict=False)
    return Record(number, "".join(lines), fields)


def _read(lines: Iterable[str], delimiter: str, *, strict: bool) -> list[str]:
    """The first record. A lone CR is a blank, where the reader would end the record."""
    ended = (line.rstrip("\r\n").replace("\r", " ") + "\n" for line in lines)
    return next(_csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict))


def _spans_full_rows(record: Record, width: int) -> bool:
    lines = record.raw.rstrip("\r\n").split("\n")
    return len(lines) > 1 and all(line.count("\t") == width - 1 for line in lines)


def _needed_quoting(record: Record) -> bool:
    if any("\t" in field or "\n" in field for field in record.fields):
        return True
    as_written = record.raw.split("\t")
    return any(
        '"' in field and written.lstrip(" \r").startswith('"')
        for field, written in zip(record.fields, as_written, strict=True)
    )
