"""Tables that mlcl writes: TSV for programs, and CSV for spreadsheets."""

import codecs
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mlcl_plugins.files.reading import PathLike, is_number
from mlcl_plugins.files.writing import whole_compressed


def tsv_line(fields: Iterable[str]) -> str:
    """One record, quoted only where a reader would otherwise get another value."""
    return "\t".join(
        _quoted(field) if re.search(r'^ *"|[\t\n\r]', field) else field for field in fields
    )


def write_table(path: Path, rows: Iterable[Sequence[str]]) -> None:
    """A .csv file is for spreadsheets. Any other is TSV, with every value as it is."""
    with whole_compressed(path) as stream:
        if is_csv(path):
            stream.write(codecs.BOM_UTF8)  # makes spreadsheets read UTF-8
            stream.writelines(sheet_line(row).encode() for row in rows)
        else:
            stream.writelines(f"{tsv_line(row)}\n".encode() for row in rows)


def is_csv(path: PathLike) -> bool:
    return ".csv" in [suffix.lower() for suffix in Path(path).suffixes]


def sheet_line(fields: Iterable[str]) -> str:
    """One record of CSV in which text stays text, with its line ending."""
    return ",".join(_quoted(inert(field)) for field in fields) + "\r\n"


def _quoted(field: str) -> str:
    return '"' + field.replace('"', '""') + '"'


def inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    is_negative_number = text.startswith("-") and is_number(text)
    like_formula = text.lstrip().startswith(tuple("=+-@＝＋－＠")) and not is_negative_number
    return f"'{text}" if like_formula else text
