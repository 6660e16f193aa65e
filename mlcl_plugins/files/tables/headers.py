"""How a delimited table is laid out: its delimiter, and its header if it has one."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlcl_plugins.files.errors import InputError, excerpts
from mlcl_plugins.files.reading import PathLike, is_number
from mlcl_plugins.files.tables.columns import Columns, column_flag, plain
from mlcl_plugins.files.tables.output import is_csv
from mlcl_plugins.files.tables.quoting import split

Head = list[tuple[int, str]]  # a file's first numbered lines

HEADER_WITHIN = 10  # a title may stand above the header
_DELIMITERS = ("\t", ",", ";", "|")
_WIDEST = 30  # of a row's cells, those that are searched for names
# A first row with two cells made of these is a header with other names, and not data.
_HEADER_WORDS = re.compile(
    "q|question|answer|prompt|completion|reply|response|query|querie|input|output|instruction"
    "|source|src|target|tgt|context|history|utterance|message|msg|post|comment|sentence|turn"
    "|user|human|customer|assistant|agent|bot|system|speaker|role|conversation|conv|dialog|dialogue"
    "|text|content|body|title|description|narrative|abstract|passage|doc|document|topic|url"
    "|id|qid|docid|key|index|num|number|name|col|column|field|unnamed|date|time|timestamp"
    "|label|rating|score|quality|grade|rank|rel|relevance|lang|language"
)
_DATE = r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}"


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]  # the header's, or else the known columns
    places: dict[str, int]  # of the known columns
    header: str | None = None  # its line, without the ending
    header_line: int = 0
    passed_over: tuple[int, str] | None = None  # a line above the header that may be data


def find_layout(path: PathLike, head: Head, columns: Columns) -> Layout:
    if layout := _by_header(path, head, columns):
        return layout
    delimiter = _guess_delimiter(path, head)
    width = len(split(head[0][1], delimiter))
    if places := columns.numbered(width):
        return _by_number(path, delimiter, places, width, columns)
    _refuse_unknown_header(path, head, delimiter, columns)
    columns = columns.for_width(max(len(split(line, delimiter)) for _, line in head))
    return Layout(delimiter, columns.names, {name: i for i, name in enumerate(columns.names)})


def _by_header(path: PathLike, head: Head, columns: Columns) -> Layout | None:
    for index, (number, line) in enumerate(head[:HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            names = split(line, delimiter)
            if not columns.fit(names):
                continue
            if _is_among_data(head, index, delimiter, columns):
                return None
            columns = columns.fitting(names)
            columns.refuse_rivals(names, f"{path}:{number}")
            doubtful = (row for row in head[:index] if len(_filled(split(row[1], delimiter))) > 1)
            return Layout(
                delimiter,
                names,
                columns.take(names),
                line.rstrip("\r\n"),
                number,
                next(doubtful, None),
            )
    return None


def _is_among_data(head: Head, index: int, delimiter: str, columns: Columns) -> bool:
    """Whether a row only happens to hold the columns' names, to judge by the rows around it."""
    lines = [line for _, line in head]
    names = split(lines[index], delimiter)
    above = [line for line in lines[:index] if not _is_title(line, names, delimiter)]
    if not above:
        return False
    below = lines[index + 1] if index + 1 < len(lines) else ""
    if _are_like_ids(split(above[-1], delimiter)[0], split(below, delimiter)[0]):
        return True
    is_set_apart = not _filled(split(lines[index - 1], delimiter))
    has_own_names = set(map(plain, columns.required)) <= set(map(plain, names))
    return not (is_set_apart or (has_own_names and len(above) == 1))


def _by_number(
    path: PathLike, delimiter: str, chosen: dict[str, int], width: int, columns: Columns
) -> Layout:
    places = {name: index for index, name in enumerate(columns.required)} | chosen
    names = [f"column_{number}" for number in range(1, max(width, len(places)) + 1)]
    for column, index in places.items():
        if names[index] in places:
            raise InputError(
                f"{path}: column {index + 1} would be both '{names[index]}' and '{column}'. "
                "Give each its own number with --column."
            )
        names[index] = column
    return Layout(delimiter, names, places)


def _guess_delimiter(path: PathLike, head: Head) -> str:
    """Without a header, commas count only in a .csv file, since prose is full of them."""
    if not is_csv(path):
        return "\t"

    def agreeing_lines(delimiter: str) -> int:
        widths = [len(split(line, delimiter)) for _, line in head]
        return max((widths.count(width) for width in set(widths) if width > 1), default=0)

    return max(("\t", ";", ","), key=agreeing_lines)


def _refuse_unknown_header(path: PathLike, head: Head, guessed: str, columns: Columns) -> None:
    for index, (number, line) in enumerate(head[:HEADER_WITHIN]):
        following = head[index + 1][1] if index + 1 < len(head) else ""
        for delimiter in [guessed] if guessed in line else _DELIMITERS:
            names = split(line, delimiter)
            if _is_header(names, split(following, delimiter), columns):
                raise InputError(_unknown_header(f"{path}:{number}", names, columns))
        if len(_filled(split(line, guessed))) > 1:
            return  # the first row, after any title


def _unknown_header(place: str, names: list[str], columns: Columns) -> str:
    in_order = enumerate(columns.required or columns.names[:1], 1)
    columns = columns.nearest(names)
    numbers = " ".join(column_flag(name, str(number)) for number, name in in_order)
    return (
        f"{place}: the header has no column '{columns.lacking(names)[0]}', only {excerpts(names)}. "
        f"Say which is which, as in {columns.advice(names)}. If this row is data, give {numbers}."
    )


def _is_header(cells: list[str], below: list[str], columns: Columns) -> bool:
    """Whether a row that lacks some column's name is a header all the same."""
    if columns.are_chosen(cells):
        return True
    if any(map(is_number, cells)):
        return False
    short = [cell for cell in cells if re.fullmatch(r"[\w -]{0,30}", cell)]
    if any(map(_are_header_words, itertools.combinations(short[:_WIDEST], 2))):
        return True
    are_names = short == cells and not any(map(_are_like_ids, cells, below))
    return are_names and any(column in columns.names for column in columns.places(cells))


def _are_header_words(cells: Sequence[str]) -> bool:
    """Such as `Q`, `conversation_id` and `userMessage`. Digits are for ids: `q1`, `doc_1`."""
    names = [name for name in _filled(cells) if name not in ("A", "a")]  # alone, it is an answer
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]", " ".join(names))
    return (
        bool(words)
        and len(set(_filled(cells))) > 1
        and all(_HEADER_WORDS.fullmatch(word.lower().removesuffix("s")) for word in words)
    )


def _are_like_ids(first: str, second: str) -> bool:
    """Such as `q1` and `q2`."""
    return first != second and re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second)


def _is_title(line: str, header: list[str], delimiter: str) -> bool:
    """Whether a line above a header can be anything but a row of data."""
    cells = _filled(split(line, delimiter))
    if len(cells) < max(len(_filled(header)), 2) or _are_header_words(cells):
        return True
    is_prose = delimiter != "\t" and f"{delimiter} " in line and '"' not in line
    is_remark = cells[0].startswith("#") or cells[0].endswith(":")
    return is_prose or is_remark or bool(re.match(_DATE, cells[-1]))


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]
