"""The table of good hits that users mark, which the recipe reads as --clicks."""

import codecs
import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mlcl_plugins.clir.serving.snippets import one_line
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import numbered_lines
from mlcl_plugins.files.staging import work_folder
from mlcl_plugins.files.tables import Table
from mlcl_plugins.files.tables.output import inert, tsv_line
from mlcl_plugins.files.writing import whole_file

COLUMNS = ("query", "document", "clicks", "position", "key", "lang")

_FIRST_COLUMNS = COLUMNS[:4]  # of the files of release 0.3.0
_SUFFIXES = (".tsv", ".txt", "", ".csv", ".jsonl")
_FORMULA_SIGNS = " =+-@＝＋－＠"


class FeedbackFile:
    """A row for each visitor, query and document. Several processes may share the file.

    A `visitor` is a secret that only that visitor knows. A row's `key` is a hash of the secret and
    the query: it finds their marks again, but does not link one person's queries to each other.
    The file is read anew each time, so that it may be edited or taken away while the service runs.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._suffix = path, path.suffix.lower()
        if self._suffix not in _SUFFIXES:
            raise InputError(f"{path}: marks cannot be added to this kind of file. Name a .tsv.")
        with self._locked():
            pass

    def marked(self, query: str, *, visitor: str) -> list[str]:
        """The documents that this visitor has marked for the query."""
        with self._locked() as content:
            return list(self._own_rows(content, _key(visitor, query)).values())

    def add(
        self, query: str, document: str, position: int | None, *, lang: str = "", visitor: str = ""
    ) -> None:
        """It is on the disk when this returns. A mark that is there already is left as it is."""
        key = _key(visitor, query)
        with self._locked() as content:
            if document not in self._own_rows(content, key).values():
                unended = b"\n" if content and not content.endswith(b"\n") else b""  # by an editor
                row = _stored(query), document, 1, position, key, lang
                self._append(unended + self._line(row))

    def withdraw(self, query: str, document: str, *, visitor: str) -> None:
        with self._locked() as content:
            rows = self._own_rows(content, _key(visitor, query))
            if withdrawn := {line for line, marked in rows.items() if marked == document}:
                lines = content.splitlines(keepends=True)
                self._replace(b"".join(line for line in lines if line not in withdrawn))

    @contextmanager
    def _locked(self) -> Iterator[bytes]:
        """The file's content, once it is in the form that rows are added in."""
        with work_folder(self._path, "marking", wait=True):
            with open(self._path, "a+b", opener=_privately) as stream:
                stream.seek(0)
                content = stream.read()
            if not self._is_in_form(content):
                self._replace(content := self._in_form() if content else self._line(COLUMNS))
            yield content

    def _is_in_form(self, content: bytes) -> bool:
        content = content.removeprefix(codecs.BOM_UTF8)
        if self._suffix == ".jsonl":
            return not content or content.startswith(b'{"query"')
        is_utf8 = content.decode(errors="replace").encode() == content
        return is_utf8 and content.partition(b"\n")[0].rstrip() == self._line(COLUMNS).rstrip()

    def _in_form(self) -> bytes:
        """The rows of a file from before there were keys, or of one that a spreadsheet saved."""
        _, header = next(numbered_lines(self._path), (0, ""))
        if tuple(re.findall(r"\w+", header.lower())) not in (COLUMNS, _FIRST_COLUMNS):
            raise InputError(
                f"{self._path} is not a table of {', '.join(COLUMNS)} that mlcl can add to. "
                "Give --feedback a new file."
            )
        rows = (list(map(row.cells.get, COLUMNS)) for row in Table(self._path, COLUMNS, required=2))
        return b"".join(map(self._line, [COLUMNS, *rows]))

    def _own_rows(self, content: bytes, key: str) -> dict[bytes, str]:
        """The lines with this key, and their documents."""
        if (wanted := key.encode()) not in content:  # as for most searches
            return {}
        lines = [line for line in content.splitlines(keepends=True) if wanted in line]
        rows = {line: self._row(line.decode("utf-8-sig", "replace")) for line in lines}
        return {line: row["document"] for line, row in rows.items() if row.get("key") == key}

    def _row(self, line: str) -> dict[str, str]:
        if self._suffix == ".jsonl":
            try:
                return json.loads(line)
            except ValueError:
                raise InputError(f"{self._path}: a line is no JSON. Mend or delete it.") from None
        if self._suffix != ".csv":
            return next(csv.DictReader([line], COLUMNS, delimiter="\t"))
        row = next(csv.DictReader([line], COLUMNS))
        return {name: c[1:] if c and inert(c[1:]) == c else c for name, c in row.items() if name}

    def _line(self, row: Sequence[object]) -> bytes:
        if self._suffix == ".jsonl":
            record = json.dumps(dict(zip(COLUMNS, row, strict=True)), ensure_ascii=False)
            return f"{record}\n".encode()
        cells = ["" if cell is None else str(cell) for cell in row]
        if self._suffix != ".csv":
            return f"{tsv_line(cells)}\n".encode()
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(map(inert, cells))
        return line.getvalue().encode()

    def _append(self, content: bytes) -> None:
        with open(self._path, "ab", buffering=0, opener=_privately) as stream:
            size = stream.tell()
            if stream.write(content) != len(content):
                stream.truncate(size)
                raise InputError(f"{self._path}: the disk is full. Make room, and mark again.")
            os.fsync(stream.fileno())

    def _replace(self, content: bytes) -> None:
        with whole_file(self._path, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())


def _stored(query: str) -> str:
    """Search ignores these signs, and a spreadsheet would run what starts with one."""
    return one_line(query).lstrip(_FORMULA_SIGNS)


def _key(visitor: str, query: str) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    both = f"{visitor}\n{_stored(query).casefold()}"
    return "k" + hashlib.sha256(both.encode()).hexdigest()[:24]


def _privately(path: str, flags: int) -> int:
    """A new file is its owner's alone, since it holds what people searched for."""
    return os.open(path, flags, 0o600)
