"""Records of delimited text. `csv.reader` reads quotes; whether a TSV has any is decided here."""

import importlib.util
import re
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import NamedTuple

from mlcl_plugins.files.reading import MAX_LINE_CHARACTERS

Lines = Iterable[tuple[int, str]]


class Record(NamedTuple):
    line: int  # its first
    raw: str
    fields: list[str]
    stray_quote: bool = False  # its quotes are not CSV's (`"Hi" she said`), and are kept as text
    unclosed: bool = False  # and one of them opens a field that runs on past its line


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
    return (Record(number, line, line.split(delimiter)) for number, line in lines)


def quoted_records(lines: Lines, delimiter: str) -> Iterator[Record]:
    """Records as spreadsheets write them: a quoted field may hold delimiters and span lines."""
    remaining = iter(lines)
    for number, line in remaining:
        if '"' in line:
            yield _quoted_record(number, line, remaining, delimiter)
        else:
            yield Record(number, line, line.split(delimiter))


def split(line: str, delimiter: str) -> list[str]:
    """The fields of one line."""
    return next(quoted_records([(0, line)], delimiter)).fields


def tsv_is_quoted(lines: Lines, width: int) -> bool:
    """Whether a tab-separated file quotes as spreadsheets do. In most, a quote is just text.

    No quote may break the rules, and the evidence must be a field that needed quoting or a quote
    at the start of every record. A field whose lines are each a full row is no evidence.
    """
    needed, all_quoted = False, True
    for record in quoted_records(lines, "\t"):
        if record.stray_quote:
            return False
        if _spans_full_rows(record, width):
            all_quoted = False
            continue
        all_quoted &= record.raw.startswith('"') or not record.raw.strip()
        needed = needed or _needed_quoting(record)
    return needed or all_quoted


def _quoted_record(number: int, first: str, following: Lines, delimiter: str) -> Record:
    taken = [first]
    runs_on = False

    def lines_on_demand() -> Iterator[str]:
        nonlocal runs_on
        yield first
        runs_on, size = True, len(first)
        for _, line in following:
            taken.append(line)
            yield line
            size += len(line) + 1
            if size >= MAX_LINE_CHARACTERS:
                return

    # People leave blanks after a closing quote, which a strict reader would refuse.
    trailing_blanks = re.compile(f'"[ \r]+(?=[{delimiter}]|$)')
    tidy_lines = (trailing_blanks.sub('"', line) for line in lines_on_demand())
    try:
        fields = _read(tidy_lines, delimiter, strict=True)
    except _csv.Error:
        raw = "\n".join(taken)
        return Record(number, raw, raw.split(delimiter), stray_quote=True, unclosed=runs_on)
    if any(map(trailing_blanks.search, taken)):  # some of them may be inside a field
        fields = _read(taken, delimiter, strict=False)
    return Record(number, "\n".join(taken), fields)


def _read(lines: Iterable[str], delimiter: str, *, strict: bool) -> list[str]:
    """The first record. A lone CR is a blank, where the reader would end the record."""
    ended = (line.replace("\r", " ") + "\n" for line in lines)
    return next(_csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict))


def _spans_full_rows(record: Record, width: int) -> bool:
    if "\n" not in record.raw:
        return False
    return all(line.count("\t") == width - 1 for line in record.raw.split("\n"))


def _needed_quoting(record: Record) -> bool:
    if '"' not in record.raw:
        return False
    if any("\t" in field or "\n" in field for field in record.fields):
        return True
    as_written = record.raw.split("\t")
    return any(
        '"' in field and written.lstrip(" \r").startswith('"')
        for field, written in zip(record.fields, as_written, strict=True)
    )
