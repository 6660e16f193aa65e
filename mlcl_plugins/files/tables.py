"""Tables as people save them: TSV, CSV (commas or semicolons) or JSON lines, header or not."""

import csv
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.reading import (
    MAX_LINE_CHARACTERS,
    PathLike,
    numbered_lines,
    parse_json,
    without_surrogates,
)

_SNIFF_LINES = 200
_HEADER_WITHIN = 10  # a title may stand above the header
_DELIMITERS = ("\t", ",", ";", "|")
# A first row of these is a header with the wrong names, and not data.
_HEADER_WORDS = {"question", "answer", "prompt", "reply", "input", "output", "source", "target"}
_BLANKS = "[ \r]*"  # may stand around a quoted field; `_split` reads a lone CR as a blank
_Lines = Iterable[tuple[int, str]]


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]  # the known columns that this row has, stripped
    raw: str  # as it stood in the file
    fields: dict[str, str]  # every column, under the file's own names


class Table:
    """An iterable of rows, read lazily and once.

    Args:
        columns: the known columns, in the order assumed when there is no header.
        required: how many of the first columns must be there.
        aliases: other names of known columns. Case, `-`, `_` and blanks in names don't count.
    """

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
        self.names = list(columns)
        self._columns = columns
        self._required = columns[:required]
        known = {**{column: column for column in columns}, **(aliases or {})}
        self._known = {_plain(name): column for name, column in known.items()}

        lines = itertools.dropwhile(lambda line: not line[1].strip(), numbered_lines(path))
        head = list(itertools.islice(lines, _SNIFF_LINES))
        if not head:
            raise InputError(f"{path} is empty. Give a table with {self._wanted}.")
        if re.match(r'\s*\[\s*(\{\s*("|$)|$)', head[0][1]):
            raise InputError(f"{path}:{head[0][0]}: this is a JSON array. Put one object per line.")
        if ".jsonl" in Path(path).suffixes or re.match(r'\s*\{\s*("[^"]*"\s*:|$)', head[0][1]):
            self._rows = self._json_rows(itertools.chain(head, lines))
            return
        start = self._find_header(head)
        if self.header is None:
            self._delimiter = self._guess_delimiter(head)
            self._refuse_partial_header(*head[0])
        # A pipe cannot be read twice, so its first lines must tell.
        whole = numbered_lines(path) if os.path.isfile(path) else head
        data = (text for number, text in whole if not start or number > head[start - 1][0])
        width = len(self.names) if self.header else head[0][1].count("\t") + 1
        self._quoting = self._delimiter != "\t" or _uses_quoting(data, width)
        self._rows = self._delimited_rows(itertools.chain(head[start:], lines))

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    @property
    def _wanted(self) -> str:
        return f"the columns {', '.join(self._required)}"

    def _recognise(self, names: Iterable[str]) -> list[str | None]:
        """Each name's column. Of several names for one, its own wins, and then the first alias."""
        names = list(names)
        found = [self._known.get(_plain(name)) for name in names]
        if len(known := list(filter(None, found))) == len(set(known)):
            return found
        order = list(self._known)

        def rank(place: int) -> tuple[int, bool]:  # BEIR's `_id` beats any other `id`
            return order.index(_plain(names[place])), not names[place].startswith("_")

        best = {
            column: min((place for place, own in enumerate(found) if own == column), key=rank)
            for column in set(known)
        }
        return [column if column and best[column] == p else None for p, column in enumerate(found)]

    def _refuse_rival_names(self, number: int, names: list[str]) -> None:
        """Beside `id`, a `topic` is an extra column, but a `query_id` may be the one meant."""
        for column in self._columns:
            rivals = [name for name in names if self._known.get(_plain(name)) == column]
            alike = [name for name in rivals if _plain(column)[-2:] == _plain(name)[-2:]]
            if len(rivals) > 1 and len(alike) != 1:
                first, second = (alike or rivals)[:2]
                raise InputError(
                    f"{self.path}:{number}: '{column}' is named twice, as '{first}' and "
                    f"'{second}'. Drop or rename one."
                )

    def _find_header(self, head: list[tuple[int, str]]) -> int:
        """Take the header's names and delimiter; return the index of the first data line."""
        for index, (number, text) in enumerate(head[:_HEADER_WITHIN]):
            for delimiter in _DELIMITERS:
                names = _split(text, delimiter)
                if set(self._recognise(names)) >= set(self._required):
                    self._refuse_rival_names(number, names)
                    self.header, self.names, self._delimiter = text, names, delimiter
                    return index + 1
        return 0

    def _guess_delimiter(self, head: list[tuple[int, str]]) -> str:
        """Without a header, commas count only in a .csv file, since prose is full of them."""
        if ".csv" not in [suffix.lower() for suffix in Path(self.path).suffixes]:
            return "\t"

        def agreement(delimiter: str) -> int:
            widths = [len(_split(text, delimiter)) for _, text in head]
            return max(widths.count(width) * (width > 1) for width in set(widths))

        return max(("\t", ";", ","), key=agreement)

    def _refuse_partial_header(self, number: int, text: str) -> None:
        for delimiter in _DELIMITERS if self._delimiter not in text else [self._delimiter]:
            names = _split(text, delimiter)
            found = self._recognise(names)
            familiar = len({_plain(name) for name in names} & _HEADER_WORDS) > 1
            if (any(found) or familiar) and all(
                re.fullmatch(r"[\w -]{0,30}", name) for name in names
            ):
                missing = next(column for column in self._required if column not in found)
                raise InputError(
                    f"{self.path}:{number}: the header has no column '{missing}', only "
                    f"{', '.join(names[:30])}. Name {self._wanted}."
                )

    def _json_rows(self, lines: _Lines) -> Iterator[Row]:
        for number, text in lines:
            if not text.strip():
                continue
            place = f"{self.path}:{number}"
            record = parse_json(text, place)
            if not isinstance(record, dict):
                raise InputError(f"{place}: this is not a JSON object. Put one on each line.")
            fields = {name: _as_text(value) for name, value in record.items()}
            cells = {}
            for column, name in zip(self._recognise(record), record, strict=True):
                if column and isinstance(record[name], list | dict):
                    raise InputError(f"{place}: '{name}' is nested. Give text or a number.")
                if column:
                    cells[column] = fields[name].strip()
            for column in self._required:
                if column not in cells:
                    raise InputError(f"{place}: there is no '{column}'. Give {self._wanted}.")
            yield Row(number, cells, text, fields)

    def _delimited_rows(self, lines: _Lines) -> Iterator[Row]:
        columns = self._recognise(self.names)
        least = max(columns.index(column) for column in self._required) + 1
        names, warned = _distinct(self.names), False
        for number, values, raw in self._records(lines):
            if not any(value.strip() for value in values) or raw == self.header:
                continue
            surplus = any(value.strip() for value in values[len(names) :])
            if len(values) < least or (surplus and (self.header or self._delimiter != "\t")):
                separator = "tabs" if self._delimiter == "\t" else f"'{self._delimiter}'"
                raise InputError(
                    f"{self.path}:{number}: {len(values)} field(s) where "
                    f"{len(names) if self.header or surplus else least} are expected. Give "
                    f"{self._wanted}, separated by {separator}, and quote text that holds one."
                )
            if surplus and not warned:
                warned = True
                warn(
                    f"{self.path}:{number}: there is no header, so the columns are taken as "
                    f"{', '.join(names)}, and the others are ignored. If that is wrong, add one."
                )
            cells = {c: value.strip() for c, value in zip(columns, values, strict=False) if c}
            yield Row(number, cells, raw, dict(zip(names, values, strict=False)))

    def _records(self, lines: _Lines) -> Iterator[tuple[int, list[str], str]]:
        """Yield (first line number, fields, raw text); a quoted field may span lines."""
        remaining = iter(lines)
        following = (text for _, text in remaining)
        for number, line in remaining:
            if not self._quoting:
                yield number, line.split("\t"), line
                continue
            raw = _whole_record(line, following, self._delimiter)
            if _ends_inside_quotes(line, self._delimiter) and not _is_well_quoted(
                raw, self._delimiter
            ):
                raise InputError(
                    f"{self.path}:{number}: a quote opens a field and does not close it. "
                    'Quote the whole field and double the quotes inside it ("").'
                )
            yield number, _split(raw, self._delimiter), raw


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _distinct(names: Sequence[str]) -> list[str]:
    first = {name: place for place, name in reversed(list(enumerate(names)))}
    return [name if first[name] == i else f"{name}_{i + 1}" for i, name in enumerate(names)]


def _as_text(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return without_surrogates(text).replace("\0", " ")


def _field(delimiter: str) -> str:
    return rf'(?:{_BLANKS}"(?:[^"]|"")*+"{_BLANKS}|(?!{_BLANKS}")[^{delimiter}\n]*+)'


def _is_well_quoted(text: str, delimiter: str) -> bool:
    field = _field(delimiter)
    return re.fullmatch(rf"{field}(?:[{delimiter}]{field})*+", text) is not None


def _ends_inside_quotes(text: str, delimiter: str) -> bool:
    pattern = rf'(?:{_field(delimiter)}[{delimiter}])*+{_BLANKS}"(?:[^"]|"")*+'
    return '"' in text and re.fullmatch(pattern, text) is not None


def _split(text: str, delimiter: str) -> list[str]:
    """Quotes that are not CSV's (`"Hi", she said`) are kept as text."""
    if '"' not in text or not _is_well_quoted(text, delimiter):
        return text.split(delimiter)
    csv.field_size_limit(2 * MAX_LINE_CHARACTERS)
    return next(csv.reader([text.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True))


def _uses_quoting(lines: Iterable[str], width: int) -> bool:
    """Whether a tab-separated file quotes as spreadsheets do. In most, a quote is just text.

    No quote may break the rules, and the evidence must be a field that needed quoting or a quote
    at the start of every record. A field whose lines are each a full row is no evidence.
    """
    needed, all_quoted = False, True
    remaining = iter(lines)
    for line in remaining:
        all_quoted &= line.startswith('"') or not line.strip()
        if '"' in line:
            record = _whole_record(line, remaining, "\t")
            if not _is_well_quoted(record, "\t"):
                return False
            if record != line and all(part.count("\t") == width - 1 for part in record.split("\n")):
                all_quoted = False
                continue
            quoted = re.findall(rf'(?:^|\t){_BLANKS}"((?:[^"]|"")*+)"', record)
            needed |= any(re.search('["\t\n]', field) for field in quoted)
    return needed or all_quoted


def _whole_record(first: str, following: Iterator[str], delimiter: str) -> str:
    """The line, with those that a quoted field in it spans."""
    parts, size = [first], len(first)
    open_quote = _ends_inside_quotes(first, delimiter)
    while open_quote and size < MAX_LINE_CHARACTERS and (more := next(following, None)) is not None:
        parts.append(more)
        size += len(more) + 1
        open_quote = _ends_inside_quotes('"' + more, delimiter)
    return "\n".join(parts)


def tsv_line(fields: Iterable[str]) -> str:
    """One record, quoted only where a reader would otherwise get another value."""
    return "\t".join(
        '"' + field.replace('"', '""') + '"' if re.search(r'^ *"|[\t\n\r]', field) else field
        for field in fields
    )
