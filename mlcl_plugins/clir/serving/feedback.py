"""The table of good hits that users mark, which the recipe reads as --clicks."""

import csv
import io
import json
import os
import threading
from pathlib import Path

from mlcl_plugins.clir.serving.snippets import one_line
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.tables.output import inert, tsv_line

COLUMNS = ("query", "document", "clicks", "position")

_SUFFIXES = (".tsv", ".txt", "", ".csv", ".jsonl")
_FORMULA_SIGNS = " =+-@＝＋－＠"


class FeedbackFile:
    """Rows are appended whole, and are on the disk when `add` returns."""

    def __init__(self, path: Path) -> None:
        self._path, self._suffix, self._lock = path, path.suffix.lower(), threading.Lock()
        if self._suffix not in _SUFFIXES:
            raise InputError(f"{path}: marks cannot be added to this kind of file. Name a .tsv.")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._append("")

    def add(self, query: str, document: str, position: int | None) -> None:
        # Search ignores these signs, and a spreadsheet would run what starts with one.
        row = one_line(query).lstrip(_FORMULA_SIGNS), document, 1, position
        self._append(self._line(row))

    def _line(self, row: tuple[object, ...]) -> str:
        if self._suffix == ".jsonl":
            return json.dumps(dict(zip(COLUMNS, row, strict=True)), ensure_ascii=False) + "\n"
        cells = ["" if cell is None else str(cell) for cell in row]
        if self._suffix != ".csv":
            return tsv_line(cells) + "\n"
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(map(inert, cells))
        return line.getvalue()

    def _append(self, line: str) -> None:
        """The file is opened each time, so that it may be taken away while the service runs."""
        with self._lock, open(self._path, "a+b", buffering=0) as stream:
            size = stream.seek(0, os.SEEK_END)
            content = (self._opening(stream.fileno(), size) + line).encode()
            if stream.write(content) != len(content):
                stream.truncate(size)
                raise InputError(f"{self._path}: the disk is full. Make room, and mark again.")
            os.fsync(stream.fileno())

    def _opening(self, descriptor: int, size: int) -> str:
        """What must precede a new row: the header, or the end of a line that an editor left."""
        header = "" if self._suffix == ".jsonl" else self._line(COLUMNS)
        if not size:
            return header
        first = os.pread(descriptor, 200, 0).decode("utf-8-sig", "replace").splitlines() or [""]
        is_ours = first[0] == header.strip() if header else first[0].startswith('{"query"')
        if not is_ours:
            raise InputError(
                f"{self._path} is not a table of {', '.join(COLUMNS)} that mlcl can add to. "
                "Give --feedback a new file."
            )
        return "" if os.pread(descriptor, 1, size - 1) == b"\n" else "\n"
