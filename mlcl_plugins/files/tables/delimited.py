"""The rows of a TSV or CSV table."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import excerpt
from mlcl_plugins.files.reading import PathLike, ended_lines
from mlcl_plugins.files.tables.changes import Changes, split_ending
from mlcl_plugins.files.tables.columns import Columns, column_flag
from mlcl_plugins.files.tables.headers import Head, Layout, find_layout
from mlcl_plugins.files.tables.quoting import (
    Lines,
    Record,
    plain_records,
    quoted_records,
    tsv_quoting,
)
from mlcl_plugins.files.tables.rows import BadRowError, Frame, OnFault, Row, Warnings, empty_table

_SNIFF_LINES = 200
_HOW_TO_QUOTE = 'Quote the whole field and double the quotes inside it ("").'


def delimited_rows(
    path: PathLike,
    lines: Lines,
    columns: Columns,
    warnings: Warnings,
    on_fault: OnFault,
    *,
    is_quoted: bool = False,
) -> tuple[Frame, Iterator[Row]]:
    """Unless `is_quoted` says so, a TSV file shows by its content whether it quotes."""
    rest = itertools.dropwhile(lambda line: not line[1].strip(), lines)
    head = list(itertools.islice(rest, _SNIFF_LINES))
    if not head:
        raise empty_table(path, columns)
    layout = find_layout(path, head, columns)
    columns = columns.fitting(layout.names)
    if layout.header:
        warnings.name_unused(layout.names, columns, layout.header_line)
    if layout.passed_over:
        number, line = layout.passed_over
        warnings.warn(
            "title", number, f"{excerpt(line.strip())} is above the header, and is passed over."
        )
    is_quoted = is_quoted or _is_quoted(path, layout, head, warnings)
    read = quoted_records if is_quoted else plain_records
    records = read(_below_header(itertools.chain(head, rest), layout), layout.delimiter)

    def extended(raw: str, changes: Changes) -> str:
        """A row may lack its last fields. The new ones are plain words, which need no quotes."""
        row, ending = split_ending(raw)
        width = len(next(read([(0, row)], layout.delimiter)).fields)
        lacking = len(layout.names) - width if layout.header else 0
        row = row.rsplit(layout.delimiter, max(-lacking, 0))[0] + layout.delimiter * lacking
        return layout.delimiter.join([row, *map(str, changes.values())]) + ending

    opening = "".join(line for number, line in head if number <= layout.header_line)
    frame = Frame(opening, delimiter=layout.delimiter, change=extended)
    return frame, _rows(path, records, layout, columns, warnings, on_fault)


def _is_quoted(path: PathLike, layout: Layout, head: Head, warnings: Warnings) -> bool:
    if layout.delimiter != "\t":
        return True
    # A pipe cannot be read twice, so its first lines must tell.
    lines = ended_lines(Text(path)) if os.path.isfile(path) else head
    width = len(layout.names) if layout.header else head[0][1].count("\t") + 1
    quoting = tsv_quoting(_below_header(lines, layout), width)
    if quoting.doubts:
        quoted, stray = quoting.doubts
        warnings.warn(
            "doubts",
            stray,
            "stray quotes such as this line's are common here, so all quotes are taken as text, "
            f"though line {quoted} looks quoted as in CSV.",
        )
    return quoting.is_quoted


def _rows(
    path: PathLike,
    records: Iterable[Record],
    layout: Layout,
    columns: Columns,
    warnings: Warnings,
    on_fault: OnFault,
) -> Iterator[Row]:
    least = max((layout.places[name] for name in columns.required), default=0) + 1
    names = _distinct(layout.names)
    own_names = {column: names[index] for column, index in layout.places.items()}
    is_explained = bool(layout.header)
    for record in records:
        line, values = record.line, record.fields
        if record.unclosed:
            cause = f"a quote opens a field and does not close it. {_HOW_TO_QUOTE}"
            on_fault(BadRowError(f"{path}:{line}: {cause}", line, record.raw))
            continue
        if record.stray_quote:
            warnings.warn(
                "stray", line, f"a stray quote makes this row's quotes text. {_HOW_TO_QUOTE}"
            )
        if record.raw.rstrip("\r\n") == layout.header or not "".join(values).strip():
            continue
        if len(values) < least:
            expected = len(names) if layout.header else least
            on_fault(_wrong_width(path, record, expected, layout, columns))
            continue
        if "".join(values[len(names) :]).strip():
            if layout.header or layout.delimiter != "\t":
                on_fault(_wrong_width(path, record, len(names), layout, columns))
                continue
            taken = f"the columns are taken as {', '.join(names)}, and the others are ignored"
            warnings.warn("surplus", line, f"there is no header, so {taken}.")
        cells = {
            column: values[index].strip()
            for column, index in layout.places.items()
            if index < len(values)
        }
        if not is_explained:
            warnings.warn("no header", line, _what_is_what(cells, columns))
            is_explained = True
        yield Row(line, cells, record.raw, dict(zip(names, values, strict=False)), cells, own_names)


def _what_is_what(cells: dict[str, str], columns: Columns) -> str:
    taken = ", ".join(f"{column} {excerpt(cell)}" for column, cell in cells.items())
    flags = " ".join(column_flag(name, "THEIRS") for name in columns.required or cells)
    return f"there is no header, so this row is data: {taken}. If it is a header, give {flags}."


def _wrong_width(
    path: PathLike, record: Record, expected: int, layout: Layout, columns: Columns
) -> BadRowError:
    separator = "tabs" if layout.delimiter == "\t" else f"'{layout.delimiter}'"
    hint = "" if layout.header else " If the file has a header, give its names with --column."
    return BadRowError(
        f"{path}:{record.line}: {len(record.fields)} field(s) where {expected} are expected, in "
        f"{excerpt(split_ending(record.raw)[0])}. Give {columns.wanted}, separated by {separator}, "
        f"and quote text that holds one.{hint}",
        record.line,
        record.raw,
    )


def _below_header(lines: Lines, layout: Layout) -> Lines:
    return itertools.dropwhile(lambda line: line[0] <= layout.header_line, lines)


def _distinct(names: Sequence[str]) -> list[str]:
    """A repeated name gets its column's number."""
    seen: set[str] = set()
    distinct = []
    for number, name in enumerate(names, 1):
        distinct.append(f"{name}_{number}" if name in seen else name)
        seen.add(name)
    return distinct
