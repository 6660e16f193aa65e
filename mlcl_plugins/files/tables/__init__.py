"""Tables as people save them: TSV or CSV, with or without a header, JSON and Parquet."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables.changes import Changes, changed_tagged
from mlcl_plugins.files.tables.columns import Columns, Shape
from mlcl_plugins.files.tables.delimited import delimited_rows
from mlcl_plugins.files.tables.json_records import is_json, json_records
from mlcl_plugins.files.tables.json_rows import json_rows
from mlcl_plugins.files.tables.output import tsv_line, write_table
from mlcl_plugins.files.tables.parquet import copy_records, is_parquet, parquet_records
from mlcl_plugins.files.tables.rows import OnFault, Row, Warnings, stop
from mlcl_plugins.files.tables.tagged import is_tagged, tagged_records
from mlcl_plugins.files.writing import whole_text

__all__ = ["Changes", "Row", "RowWriter", "Shape", "Table", "is_parquet", "tsv_line", "write_table"]

_UNCHANGED: Changes = MappingProxyType({})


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
        rows_of = functools.partial(
            json_rows, path, columns=known, warnings=warnings, nested=nested, on_fault=on_fault
        )
        if is_parquet(path):
            self._frame, self._rows = rows_of(parquet_records(path))
        elif is_json(text := Text(path)):
            self._frame, self._rows = rows_of(json_records(text, known, on_fault))
        elif or_else and known.fit(["text", "labels"]) and is_tagged(text):
            frame, self._rows = rows_of(tagged_records(text, on_fault))
            self._frame = frame._replace(change=changed_tagged)
        else:
            flat = Columns(shape, [other for other in or_else if other.is_flat])
            self._frame, self._rows = delimited_rows(text, flat, warnings, on_fault)

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def require_same_format(self, out: Path) -> None:
        if out.suffix.lower() == ".parquet" and not is_parquet(self.path):
            raise InputError(
                f"{out}: rows keep the format of {self.path}, which is not Parquet. "
                "Give the output the same ending."
            )

    @contextmanager
    def writer(self, out: Path, *, adds: str | None = None) -> Iterator[RowWriter]:
        """A function that writes a row unchanged, so that `out` becomes a table like this one.

        Parquet stays Parquet if `out` is named so, and else becomes JSON lines. `adds` names a
        new column, which each row's changes fill. It is all that can change in TSV and CSV.
        """
        self.require_same_format(out)
        if out.suffix.lower() == ".parquet":
            chosen: dict[int, Changes] = {}
            yield lambda row, changes=_UNCHANGED: chosen.update({row.line: changes})
            copy_records(self.path, chosen, out, adds=adds)
            return
        opening, separator, closing, delimiter, change = self._frame
        if adds and delimiter and opening:
            opening += delimiter + adds
        before = "\n" if opening else ""

        def write(row: Row, changes: Changes = _UNCHANGED) -> None:
            nonlocal before
            stream.write(before + (change(row.raw, changes) if changes else row.raw))
            before = f"{separator}\n"

        with whole_text(out) as stream:
            stream.write(opening)
            yield write
            stream.write("\n" if before else "")
            stream.write(f"{closing}\n" if closing else "")
