"""Tables that mlcl writes: TSV for programs, and CSV for spreadsheets."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from mlcl_plugins.files.reading import is_number
from mlcl_plugins.files.writing import whole_text


def tsv_line(fields: Iterable[str]) -> str:
    """One record, quoted only where a reader would otherwise get another value."""
    return "\t".join(
        '"' + field.replace('"', '""') + '"' if re.search(r'^ *"|[\t\n\r]', field) else field
        for field in fields
    )


def write_table(path: Path, rows: Iterable[Sequence[str]]) -> None:
    """A .csv file is for spreadsheets. Any other is TSV, with every value as it is."""
    with whole_text(path) as stream:
        if ".csv" in [suffix.lower() for suffix in path.suffixes]:
            _write_sheet(stream, rows)
        else:
            stream.writelines(tsv_line(row) + "\n" for row in rows)


def _write_sheet(stream: IO[str], rows: Iterable[Sequence[str]]) -> None:
    """CSV in which text stays text."""
    stream.write("\ufeff")  # makes spreadsheets read UTF-8
    csv.writer(stream, quoting=csv.QUOTE_ALL).writerows(map(inert, row) for row in rows)


def inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    is_negative_number = text.startswith("-") and is_number(text)
    like_formula = text.lstrip().startswith(tuple("=+-@＝＋－＠")) and not is_negative_number
    return f"'{text}" if like_formula else text
