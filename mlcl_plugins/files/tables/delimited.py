"""The rows of a TSV or CSV table."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.reading import PathLike, lines_of, numbered_lines
from mlcl_plugins.files.tables.changes import Changes
from mlcl_plugins.files.tables.columns import Columns, column_flag
from mlcl_plugins.files.tables.headers import Head, Layout, find_layout
from mlcl_plugins.files.tables.quoting import (
    Lines,
    Record,
    plain_records,
    quoted_records,
    tsv_quoting,
)
from mlcl_plugins.files.tables.rows import Frame, OnFault, Row, Warnings, empty_table

_SNIFF_LINES = 200
_HOW_TO_QUOTE = 'Quote the whole field and double the quotes inside it ("").'


def delimited_rows(
    text: Text, columns: Columns, warnings: Warnings, on_fault: OnFault
) -> tuple[Frame, Iterator[Row]]:
    rest = itertools.dropwhile(lambda line: not line[1].strip(), lines_of(text))
    head = list(itertools.islice(rest, _SNIFF_LINES))
    if not head:
        raise empty_table(text.path, columns)
    layout = find_layout(text.path, head, columns)
    if layout.header:
        columns = columns.fitting(layout.names)
        warnings.name_unused(layout.names, columns, layout.header_line)
    if layout.passed_over:
        number, line = layout.passed_over
        warnings.warn("title", number, f"{excerpt(line)} is above the header, and is passed over.")
    read = quoted_records if _is_quoted(text.path, layout, head, warnings) else plain_records
    records = read(_below_header(itertools.chain(head, rest), layout), layout.delimiter)

    def extended(raw: str, changes: Changes) -> str:
        """A row may lack its last fields. The new ones are plain words, which need no quotes."""
        width = len(next(read(enumerate(raw.split("\n")), layout.delimiter)).fields)
        lacking = len(layout.names) - width if layout.header else 0
        filled = raw + layout.delimiter * lacking if lacking >= 0 else _less(raw, -lacking, layout)
        return layout.delimiter.join([filled, *map(str, changes.values())])

    frame = Frame(layout.header or "", delimiter=layout.delimiter, change=extended)
    return frame, _rows(text.path, records, layout, columns, warnings, on_fault)


def _less(raw: str, blank_fields: int, layout: Layout) -> str:
    return raw.rsplit(layout.delimiter, blank_fields)[0]


def _is_quoted(path: PathLike, layout: Layout, head: Head, warnings: Warnings) -> bool:
    if layout.delimiter != "\t":
        return True
    # A pipe cannot be read twice, so its first lines must tell.
    lines = numbered_lines(path) if os.path.isfile(path) else head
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
            on_fault(InputError(f"{path}:{line}: {cause}"))
            continue
        if record.stray_quote:
            warnings.warn(
                "stray", line, f"a stray quote makes this row's quotes text. {_HOW_TO_QUOTE}"
            )
        if record.raw == layout.header or not "".join(values).strip():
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
) -> InputError:
    separator = "tabs" if layout.delimiter == "\t" else f"'{layout.delimiter}'"
    hint = "" if layout.header else " If the file has a header, give its names with --column."
    return InputError(
        f"{path}:{record.line}: {len(record.fields)} field(s) where {expected} are expected, in "
        f"{excerpt(record.raw)}. Give {columns.wanted}, separated by {separator}, and quote text "
        f"that holds one.{hint}"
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
