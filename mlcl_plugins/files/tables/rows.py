"""What reading a table gives, whatever its format: rows, their frame, and warnings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlcl_plugins.files.errors import InputError, excerpts, warn
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables.changes import Changes, changed_json
from mlcl_plugins.files.tables.columns import Columns, column_flag


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]  # the known columns that this row has, stripped
    raw: str  # as it stood in the file, with its line ending
    fields: dict[str, str]  # every column, under the file's own names
    values: Mapping[str, Any]  # the cells as JSON gave them; in any other table, the cells
    names: Mapping[str, str]  # what the file calls each known column
    record: Mapping[str, Any] | None = None  # every column as JSON gave it, if it did


class BadRowError(InputError):
    """The fault of one row, after which the table can be read on."""

    def __init__(self, message: str, line: int = 0, raw: str = "") -> None:
        super().__init__(message)
        self.row = Row(line, {}, raw, {}, {}, {})  # which a table's writer takes too


OnFault = Callable[[BadRowError], None]  # if it returns, the row is passed over


def stop(error: InputError) -> None:
    raise error from None


@dataclass
class Frame:
    """What stands around a file's rows, such as a header or an array's brackets, as it is found."""

    opening: str = ""
    separator: str = ""
    closing: str = ""
    delimiter: str = ""  # of a TSV or CSV table, whose header is the last line of `opening`
    change: Callable[[str, Changes], str] = changed_json  # rewrites a row's `raw`


class Warnings:
    """What a user should know of how one table was read. Each kind is said once."""

    def __init__(self, path: PathLike, *, names_unused: bool, quiet: bool) -> None:
        self._path = path
        self._quiet = quiet
        self._said = set() if names_unused else {"unused"}

    def warn(self, kind: str, line: int, message: str) -> None:
        if not self._quiet and kind not in self._said:
            warn(f"{self._path}:{line}: {message}")
        self._said.add(kind)

    def name_unused(self, names: Sequence[str], columns: Columns, line: int) -> None:
        places, unused = columns.places(names), columns.unused(names)
        absent = [column for column in columns.names if column not in places]
        if unused and absent:
            verb, subject = ("is", "it") if len(unused) == 1 else ("are", "one")
            flag = column_flag(absent[0], unused[0].strip() if len(unused) == 1 else "THEIRS")
            self.warn(
                "unused",
                line,
                f"{excerpts(unused)} {verb} unused. If {subject} is the {' or the '.join(absent)}, "
                f"say so, as in {flag}.",
            )


def empty_table(path: PathLike, columns: Columns) -> InputError:
    return InputError(f"{path} is empty. Give a table with {columns.wanted}.")
