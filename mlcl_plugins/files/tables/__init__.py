"""Tables as people save them: TSV or CSV, with or without a header, JSON, Parquet, workbooks."""

import collections
import functools
import io
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike, ended_lines
from mlcl_plugins.files.tables.changes import Changes, changed_tagged, split_ending
from mlcl_plugins.files.tables.columns import Columns, Shape
from mlcl_plugins.files.tables.delimited import delimited_rows
from mlcl_plugins.files.tables.json_records import JsonRecord, is_json, json_records
from mlcl_plugins.files.tables.json_rows import json_rows
from mlcl_plugins.files.tables.output import is_csv, sheet_line, tsv_line, write_table
from mlcl_plugins.files.tables.parquet import copy_records, is_parquet, parquet_records
from mlcl_plugins.files.tables.quoting import quoted_records
from mlcl_plugins.files.tables.rows import (
    BadRowError,
    Frame,
    OnFault,
    Row,
    Warnings,
    empty_table,
    stop,
)
from mlcl_plugins.files.tables.tagged import is_tagged, tagged_records
from mlcl_plugins.files.tables.workbooks import WORKBOOK_SUFFIXES, is_workbook, workbook_lines
from mlcl_plugins.files.writing import whole_compressed

__all__ = [
    "BadRowError",
    "Changes",
    "Row",
    "RowWriter",
    "Shape",
    "Table",
    "is_binary_table",
    "tsv_line",
    "write_table",
]

_UNCHANGED: Changes = MappingProxyType({})


def is_binary_table(path: PathLike) -> bool:
    """Whether it is Parquet or a workbook, which only `Table` reads."""
    return is_parquet(path) or is_workbook(path)


class RowWriter(Protocol):
    def __call__(self, row: Row, changes: Changes = _UNCHANGED) -> None: ...


class Table:
    """An iterable of rows, read lazily and once.

    Args:
        columns, required, aliases, by_name: the table's `Shape`.
        or_else: other shapes that will do. A row's cells show which it has.
        nested: the columns that may hold a JSON array or object. See `Row.values`.
        names_unused: warn of unused columns while a known one is absent, as they may be it.
        quiet: give no warnings, as on a second pass.
        on_fault: takes the error of a single malformed row.
    """

    def __init__(
        self,
        path: PathLike,
        columns: Sequence[str],
        *,
        required: int,
        aliases: Mapping[str, str] | None = None,
        by_name: Sequence[str] = (),
        or_else: Sequence[Shape] = (),
        nested: Collection[str] = (),
        names_unused: bool = True,
        quiet: bool = False,
        on_fault: OnFault = stop,
    ) -> None:
        self.path = path
        shape = Shape(columns, required, aliases or {}, by_name)
        known = Columns(shape, or_else)
        warnings = Warnings(path, names_unused=names_unused, quiet=quiet)

        def rows_of(records: Iterator[JsonRecord]) -> Iterator[Row]:
            if not (first := next(records, None)):
                raise empty_table(path, known)
            records = itertools.chain([first], records)
            return json_rows(path, records, known, warnings, nested, on_fault)

        flat = Columns(shape, [other for other in or_else if other.is_flat])
        delimited = functools.partial(
            delimited_rows, path, columns=flat, warnings=warnings, on_fault=on_fault
        )
        self._text = text = Text(path)
        self._frame = Frame()
        if is_workbook(path):
            self._frame, self._rows = delimited(workbook_lines(path, flat), is_quoted=True)
        elif is_parquet(path):
            self._rows = rows_of(parquet_records(path))
        elif is_json(text):
            self._rows = rows_of(json_records(text, known, self._frame, on_fault))
        elif or_else and known.fit(["text", "labels"]) and is_tagged(text):
            self._frame.change = changed_tagged
            self._rows = rows_of(tagged_records(text, on_fault))
        else:
            lines = ((number, text.check(line, number)) for number, line in ended_lines(text))
            self._frame, self._rows = delimited(lines)

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    @property
    def lacks_header(self) -> bool:
        """Whether the columns are told apart by their places alone."""
        return bool(self._frame.delimiter) and not self._frame.opening

    def require_same_format(self, out: Path) -> None:
        if out.suffix.lower() == ".parquet" and not is_parquet(self.path):
            raise InputError(
                f"{out}: rows keep the format of {self.path}, which is not Parquet. "
                "Give the output the same ending."
            )
        if out.suffix.lower() in WORKBOOK_SUFFIXES:
            raise InputError(
                f"{out}: mlcl writes no workbooks. Give the output another ending: .csv for the "
                "rows of a workbook, or else that of the input."
            )

    @contextmanager
    def writer(self, out: Path, *, adds: Sequence[str] = ()) -> Iterator[RowWriter]:
        """A function that writes a row unchanged, so that `out` becomes a table like this one.

        Parquet stays Parquet if `out` is named so, and else becomes JSON lines. A workbook
        becomes CSV if `out` is named so, and else TSV. `adds` names new columns, which each
        row's changes fill. They are all that can change in TSV and CSV. The row of a `BadRowError`
        is written as it came.
        """
        self.require_same_format(out)
        if out.suffix.lower() == ".parquet":
            chosen: dict[int, Changes] = {}
            yield lambda row, changes=_UNCHANGED: chosen.update({row.line: changes})
            copy_records(self.path, chosen, out, adds=adds)
            return
        frame, as_sheet = self._frame, is_workbook(self.path) and is_csv(out)
        opening = frame.opening
        if adds and frame.delimiter and opening:
            header, ending = split_ending(opening)
            opening = frame.delimiter.join([header, *adds]) + ending
        previous: str | None = None

        def put(text: str) -> None:
            if as_sheet:
                text = _as_sheet(text)
            # The encoding is asked for each time, since ASCII at the start leaves it open.
            stream.write(text.encode(self._text.encoding, "surrogateescape"))

        def write(row: Row, changes: Changes = _UNCHANGED) -> None:
            nonlocal previous
            if not row.raw:
                raise InputError(
                    f"{self.path}:{row.line}: this record holds NaN or bytes, which JSON cannot. "
                    f"Give an output that ends in .parquet in place of {out}."
                )
            if frame.delimiter:
                changes = {name: changes.get(name, "") for name in adds}
            changed = frame.change(row.raw, changes) if changes and row.fields else row.raw
            if previous is not None:  # a file's last row may lack its line ending
                put(frame.separator or ("" if split_ending(previous)[1] else "\n"))
            put(previous := changed)

        with whole_compressed(out) as stream:
            stream.write(("\ufeff" if as_sheet else self._text.mark).encode(self._text.encoding))
            put(opening)
            yield write
            if frame.separator:  # an array's end is known once all its records are read
                collections.deque(self._rows, maxlen=0)
            put(frame.closing)


def _as_sheet(tsv: str) -> str:
    records = quoted_records(enumerate(io.StringIO(tsv)), "\t")
    return "".join(sheet_line(record.fields) for record in records)
