"""Tables as people save them: TSV, CSV (commas or semicolons) or JSON lines, header or not."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.reading import PathLike, numbered_lines, parse_json, without_surrogates
from mlcl_plugins.files.tables.columns import Columns
from mlcl_plugins.files.tables.headers import Head, Layout, find_layout
from mlcl_plugins.files.tables.quoting import (
    Lines,
    Record,
    plain_records,
    quoted_records,
    tsv_is_quoted,
)

_SNIFF_LINES = 200


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]  # the known columns that this row has, stripped
    raw: str  # as it stood in the file
    fields: dict[str, str]  # every column, under the file's own names


class Table:
    """An iterable of rows, read lazily and once. The arguments are those of `Columns`."""

    def __init__(
        self,
        path: PathLike,
        columns: Sequence[str],
        *,
        required: int,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.path = path
        self.header: str | None = None  # the header's line, if there is one
        self._columns = Columns(columns, required, aliases or {})

        rest = itertools.dropwhile(lambda line: not line[1].strip(), numbered_lines(path))
        head = list(itertools.islice(rest, _SNIFF_LINES))
        if not head:
            raise InputError(f"{path} is empty. Give a table with {self._columns.wanted}.")
        number, first = head[0]
        if re.match(r'\s*\[\s*(\{\s*("|$)|$)', first):
            raise InputError(f"{path}:{number}: this is a JSON array. Put one object per line.")
        if ".jsonl" in Path(path).suffixes or re.match(r'\s*\{\s*("[^"]*"\s*:|$)', first):
            self._rows = self._json_rows(itertools.chain(head, rest))
            return
        layout = find_layout(path, head, self._columns)
        self.header = layout.header
        read = quoted_records if self._is_quoted(layout, head) else plain_records
        data = _below_header(itertools.chain(head, rest), layout)
        self._rows = self._delimited_rows(read(data, layout.delimiter), layout)

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def _is_quoted(self, layout: Layout, head: Head) -> bool:
        if layout.delimiter != "\t":
            return True
        # A pipe cannot be read twice, so its first lines must tell.
        lines = numbered_lines(self.path) if os.path.isfile(self.path) else head
        width = len(layout.names) if layout.header else head[0][1].count("\t") + 1
        return tsv_is_quoted(_below_header(lines, layout), width)

    def _json_rows(self, lines: Lines) -> Iterator[Row]:
        for number, text in lines:
            if not text.strip():
                continue
            place = f"{self.path}:{number}"
            record = parse_json(text, place)
            if not isinstance(record, dict):
                raise InputError(f"{place}: this is not a JSON object. Put one on each line.")
            names = list(record)
            fields = {name: _as_text(value) for name, value in record.items()}
            cells = {}
            for column, index in self._columns.places(names).items():
                name = names[index]
                if isinstance(record[name], list | dict):
                    raise InputError(f"{place}: '{name}' is nested. Give text or a number.")
                cells[column] = fields[name].strip()
            for column in self._columns.required:
                if column not in cells:
                    raise InputError(
                        f"{place}: there is no '{column}'. Give {self._columns.wanted}."
                    )
            yield Row(number, cells, text, fields)

    def _delimited_rows(self, records: Iterable[Record], layout: Layout) -> Iterator[Row]:
        places = self._columns.places(layout.names)
        least = max(places[column] for column in self._columns.required) + 1
        names = _distinct(layout.names)
        allows_surplus = not layout.header and layout.delimiter == "\t"
        warned = False
        for number, raw, values, _, unclosed in records:
            if unclosed:
                raise InputError(
                    f"{self.path}:{number}: a quote opens a field and does not close it. "
                    'Quote the whole field and double the quotes inside it ("").'
                )
            if raw == layout.header or not "".join(values).strip():
                continue
            surplus = bool("".join(values[len(names) :]).strip())
            if len(values) < least or (surplus and not allows_surplus):
                expected = len(names) if layout.header or surplus else least
                separator = "tabs" if layout.delimiter == "\t" else f"'{layout.delimiter}'"
                raise InputError(
                    f"{self.path}:{number}: {len(values)} field(s) where {expected} are expected. "
                    f"Give {self._columns.wanted}, separated by {separator}, and quote text that "
                    "holds one."
                )
            if surplus and not warned:
                warned = True
                warn(
                    f"{self.path}:{number}: there is no header, so the columns are taken as "
                    f"{', '.join(names)}, and the others are ignored. If that is wrong, add one."
                )
            cells = {column: values[i].strip() for column, i in places.items() if i < len(values)}
            yield Row(number, cells, raw, dict(zip(names, values, strict=False)))


def tsv_line(fields: Iterable[str]) -> str:
    """One record, quoted only where a reader would otherwise get another value."""
    return "\t".join(
        '"' + field.replace('"', '""') + '"' if re.search(r'^ *"|[\t\n\r]', field) else field
        for field in fields
    )


def _below_header(lines: Lines, layout: Layout) -> Lines:
    return itertools.dropwhile(lambda line: line[0] <= layout.header_line, lines)


def _distinct(names: Sequence[str]) -> list[str]:
    """A repeated name gets its column's number."""
    seen: set[str] = set()
    distinct = []
    for number, name in enumerate(names, 1):
        distinct.append(f"{name}_{number}" if name in seen else name)
        seen.add(name)
    return distinct


def _as_text(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return without_surrogates(text).replace("\0", " ")
