"""Tables as people save them: TSV or CSV, with or without a header, JSON and Parquet."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from mlcl_plugins.files.decoding import Text
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables.columns import Columns
from mlcl_plugins.files.tables.delimited import delimited_rows
from mlcl_plugins.files.tables.json_records import is_json, json_records
from mlcl_plugins.files.tables.json_rows import json_rows
from mlcl_plugins.files.tables.output import tsv_line, write_table
from mlcl_plugins.files.tables.parquet import copy_records, is_parquet, parquet_records
from mlcl_plugins.files.tables.rows import Row, Warnings
from mlcl_plugins.files.writing import whole_text

__all__ = ["Row", "Table", "is_parquet", "tsv_line", "write_table"]


class Table:
    """An iterable of rows, read lazily and once.

    Args:
        columns, required, aliases: as for `Columns`.
        nested: the columns that may hold a JSON array or object. See `Row.values`.
        names_unused: warn of unused columns while a known one is absent, as they may be it.
        quiet: give no warnings, as on a second pass.
    """

    def __init__(
        self,
        path: PathLike,
        columns: Sequence[str],
        *,
        required: int,
        aliases: Mapping[str, str] | None = None,
        nested: Collection[str] = (),
        names_unused: bool = True,
        quiet: bool = False,
    ) -> None:
        self.path = path
        known = Columns(columns, required, aliases or {})
        warnings = Warnings(path, names_unused=names_unused, quiet=quiet)
        if is_parquet(path):
            opened = json_rows(path, parquet_records(path), known, warnings, nested)
        elif is_json(text := Text(path)):
            opened = json_rows(path, json_records(text, known), known, warnings, nested)
        else:
            opened = delimited_rows(text, known, warnings)
        self._frame, self._rows = opened

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    @contextmanager
    def writer(self, out: Path) -> Iterator[Callable[[Row], None]]:
        """A function that writes a row unchanged, so that `out` becomes a table like this one.

        Parquet stays Parquet if `out` is named so, and else becomes JSON lines.
        """
        if out.suffix.lower() == ".parquet":
            if not is_parquet(self.path):
                raise InputError(
                    f"{out}: rows keep the format of {self.path}, which is not Parquet. "
                    "Give the output the same ending."
                )
            numbers: set[int] = set()
            yield lambda row: numbers.add(row.line)
            copy_records(self.path, numbers, out)
            return
        opening, separator, closing = self._frame
        before = "\n" if opening else ""

        def write(row: Row) -> None:
            nonlocal before
            stream.write(before + row.raw)
            before = f"{separator}\n"

        with whole_text(out) as stream:
            stream.write(opening)
            yield write
            stream.write("\n" if before else "")
            stream.write(f"{closing}\n" if closing else "")
