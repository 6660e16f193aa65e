"""A workbook's table, as the lines of a TSV file. A row's number stands in for its line."""

import os

from mlcl_plugins.files.errors import InputError, excerpts
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables.columns import Columns
from mlcl_plugins.files.tables.headers import HEADER_WITHIN
from mlcl_plugins.files.tables.output import tsv_line

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and Excel's format before 2007

Sheet = list[tuple[int, list[str]]]  # the rows that are not empty, with their numbers


def is_workbook(path: PathLike) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) in _MAGIC


def workbook_lines(path: PathLike, columns: Columns) -> list[tuple[int, str]]:
    """Of the only sheet that is filled, or else of the only one whose header has the columns."""
    sheets = _filled_sheets(path)
    fitting = [
        name
        for name, rows in sheets.items()
        if len(sheets) == 1 or any(columns.fit(cells) for _, cells in rows[:HEADER_WITHIN])
    ]
    if sheets and len(fitting) != 1:
        raise InputError(
            f"{path}: any of the sheets {excerpts(fitting or list(sheets))} may be the table with "
            f"{columns.wanted}. Hide the others, or save it in a file of its own."
        )
    return [(number, tsv_line(cells) + "\n") for name in fitting for number, cells in sheets[name]]


def _filled_sheets(path: PathLike) -> dict[str, Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets = {}
    try:
        with open(path, "rb") as file:  # by its content, since calamine would believe a name
            workbook = CalamineWorkbook.from_filelike(file)
        for about in workbook.sheets_metadata:
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
                sheet = workbook.get_sheet_by_name(about.name)
                first = sheet.start[0] + 1 if sheet.start else 1
                rows = enumerate((list(map(_as_text, row)) for row in sheet.to_python()), first)
                sheets[about.name] = [row for row in rows if "".join(row[1]).strip()]
    except CalamineError as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({error}). If it is a zip archive, unpack "
            "it. If it has a password, save it without one."
        ) from None
    return {name: rows for name, rows in sheets.items() if rows}


def _as_text(cell: object) -> str:
    """A workbook holds the id 7 as the number 7.0."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return str(cell).replace("\r\n", "\n")
