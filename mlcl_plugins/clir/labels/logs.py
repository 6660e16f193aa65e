"""A log of queries: a query on each line, or a table with or without ids."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mlcl_plugins.clir.search.collection import opaque_id
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.options import current_reading
from mlcl_plugins.files.reading import numbered_lines
from mlcl_plugins.files.tables import Row, Shape, Table, is_binary_table
from mlcl_plugins.files.tables.quoting import split

_TEXT_NAMES = ("text", "query", "queries", "query text", "question", "search", "search term", "q")
_ALIASES = dict.fromkeys(_TEXT_NAMES, "text") | dict.fromkeys(("query id", "qid", "topic"), "id")
_WORD = re.compile(r"^(?!.*\d).*\w|[\u3040-\u9fff]")  # without a digit, or in a script of no blanks


def read_log(path: Path) -> list[tuple[str | None, str]]:
    """Each query's id, if it has one, and its text."""
    rows = _rows(path) if _is_table(path) else _lines(path)
    queries = [(key, text) for key, text in rows if re.search(r"\w", text)]
    if not any(re.search(r"[^\W\d]", text) for _, text in queries):
        raise InputError(f"{path} holds no queries. Give one on each line, or a table of them.")
    return queries


def _is_table(path: Path) -> bool:
    if is_binary_table(path) or _has_suffix(path, ".json"):
        return True
    lines = [line.strip() for _, line in numbered_lines(path) if line.strip()]
    first = lines[0].casefold() if lines else ""
    if any(theirs.casefold() == first for _, theirs in current_reading().options.columns):
        return True

    def is_in_most(separator: str) -> bool:
        return 2 * sum(len(_cells(line, separator)) > 1 for line in lines) > len(lines)

    def is_in_header(separator: str) -> bool:  # queries have commas too
        names = [name.strip(' "').replace("_", " ") for name in first.split(separator)]
        return len(names) > 1 and not set(names).isdisjoint(_TEXT_NAMES)

    needs = any if _has_suffix(path, ".csv") else all
    is_delimited = any(needs((is_in_header(sign), is_in_most(sign))) for sign in ",;|")
    return first.startswith('{"') or is_in_most("\t") or is_in_header("\t") or is_delimited


def _rows(path: Path) -> Iterator[tuple[str | None, str]]:
    text_alone = Shape(("text",), 1, _ALIASES)
    table = Table(path, ("id", "text"), required=2, aliases=_ALIASES, or_else=[text_alone])
    rows = list(table)
    if table.lacks_header and not current_reading().options.columns:
        _require_plain_columns(path, rows)
    for row in rows:
        key = row.cells.get("id")
        yield opaque_id(key, f"{path}:{row.line}") if key else None, row.cells["text"]


def _require_plain_columns(path: Path, rows: list[Row]) -> None:
    """Without a header, the second column is taken for the queries. So it alone may have words."""

    def have_words(cells: Iterable[str]) -> bool:
        return 2 * sum(any(map(_WORD.search, cell.split())) for cell in cells) > len(rows)

    if rows and "id" in rows[0].cells:
        others = (" ".join([row.cells["id"], *row.raw.split("\t")[2:]]) for row in rows)
        if have_words(others) or not have_words(row.cells["text"] for row in rows):
            raise InputError(
                f"{path}:{rows[0].line}: mlcl cannot tell which part of "
                f"{excerpt(rows[0].raw.strip())} is the query. Put a header above the columns, "
                "with `query` over the text."
            )


def _lines(path: Path) -> Iterator[tuple[None, str]]:
    """A spreadsheet quotes some queries of its one column, and may add empty columns."""
    is_csv = _has_suffix(path, ".csv")
    for number, line in numbered_lines(path):
        query = line.strip()
        if is_csv and len(cells := _cells(query.rstrip(",;"), ",")) == 1:
            query = cells[0]
        if number > 1 or query.casefold().replace("_", " ") not in (*_TEXT_NAMES, "sep="):
            yield None, query


def _cells(line: str, separator: str) -> list[str]:
    """Those that are filled."""
    return [cell.strip() for cell in split(line, separator) if cell.strip()]


def _has_suffix(path: Path, suffix: str) -> bool:
    return suffix in map(str.lower, path.suffixes)
