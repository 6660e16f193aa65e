"""PLF lattices. They look like Python, but are parsed and never evaluated."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from mlcl_plugins.clir.candidates.lists import ReaderContext, Sentences, text_list
from mlcl_plugins.clir.forest.packed import EMPTY_WORD, Forest, ForestBuilder
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.reading import PathLike, numbered_lines, parse_number

ARC_SCORE = "LatticeCost_0"  # cdec's name for an arc's bare score

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[(){}:,]|[^\s(){}:,]+""")
_LOWEST_LOG = -100.0  # where Moses floors the log of a probability


class _Arc(NamedTuple):
    word: str
    scores: list[float]
    named: dict[str, float]
    distance: int


def read_plf(path: PathLike, reading: ReaderContext) -> Sentences:
    """A line that does not open with a bracket is plain text, as cdec and Joshua allow."""
    lowest, highest = 0.0, 0.0
    for number, line in numbered_lines(path):
        place = f"{path}:{number}"
        if not line.lstrip().startswith("("):
            yield number - 1, text_list([(line, {})], place, reading.names)
            continue
        columns = _Parser(line, place).lattice()
        scores = [score for column in columns for arc in column for score in arc.scores]
        lowest, highest = min([lowest, *scores]), max([highest, *scores])
        if reading.plf_probabilities and lowest < 0:
            raise InputError(
                f"{place}: the score {lowest} is no probability. Use --plf-scores log."
            )
        yield number - 1, _build(columns, place, reading)
    if not reading.plf_probabilities and lowest == 0 and 0 < highest <= 1:
        warn(
            f"{path}: the arc scores were taken as logs, but all lie between 0 and 1. "
            "If they are probabilities, as for Moses, use --plf-scores probability."
        )


def _build(columns: list[list[_Arc]], place: str, reading: ReaderContext) -> Forest:
    names = reading.names
    builder = ForestBuilder(place)
    arriving: dict[int, list[tuple[int, _Arc]]] = defaultdict(list)
    for position, column in enumerate([*columns, []]):
        for tail, arc in arriving[position]:
            features = dict(arc.named)
            for k, score in enumerate(arc.scores):
                if reading.plf_probabilities:
                    score = max(math.log(score), _LOWEST_LOG) if score else _LOWEST_LOG
                features[f"LatticeCost_{k}"] = score
            word = EMPTY_WORD if arc.word == "*EPS*" else names.words[arc.word]
            builder.add_edge([tail, word], {names.features[n]: v for n, v in features.items()})
        reachable = position == 0 or bool(arriving[position])
        node = builder.close_node()
        for arc in column:
            if not 1 <= arc.distance <= len(columns) - position:
                raise InputError(
                    f"{place}: the arc {excerpt(arc.word)} in column {position + 1} jumps "
                    f"{arc.distance}. Make it jump 1 to {len(columns) - position} columns, "
                    "so that it neither forms a cycle nor passes the end."
                )
            if reachable:
                arriving[position + arc.distance].append((node, arc))
    if not reachable:
        raise InputError(f"{place}: no path reaches the lattice's end. Check the arcs' distances.")
    return builder.finish()


class _Parser:
    def __init__(self, line: str, place: str) -> None:
        self._tokens = (match[0] for match in _TOKEN.finditer(line))
        self._place = place
        self._next = next(self._tokens, "")

    def lattice(self) -> list[list[_Arc]]:
        columns = [[self._arc() for _ in self._items("(", ")")] for _ in self._items("(", ")")]
        if self._next:
            self._fail("the end of the line")
        return columns

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each item of a bracketed list, for the caller to read it."""
        self._expect(opening)
        while self._next != closing:
            yield
            if self._next != closing:
                self._expect(",")
        self._take()

    def _arc(self) -> _Arc:
        word, numbers, named = None, [], {}
        for _ in self._items("(", ")"):
            if word is None:
                word = self._string()
            elif self._next == "{":
                for _ in self._items("{", "}"):
                    name = self._string()
                    self._expect(":")
                    named[name] = self._number(self._take())
            elif "=" in self._next:
                name, _, value = self._take().strip("'\"").rpartition("=")
                named[name] = self._number(value)
            else:
                numbers.append(self._number(self._take()))
        if word is None or not numbers or not numbers[-1].is_integer():
            raise InputError(
                f"{self._place}: an arc does not end in a whole distance. "
                "Write it as ('word', SCORE, DISTANCE)."
            )
        return _Arc(word, numbers[:-1], named, int(numbers[-1]))

    def _string(self) -> str:
        if len(self._next) < 2 or self._next[0] not in "'\"" or self._next[-1] != self._next[0]:
            self._fail("a quoted word")
        return re.sub(r"\\(.)", r"\1", self._take()[1:-1])

    def _number(self, text: str) -> float:
        return parse_number(text, self._place, what="score or distance")

    def _take(self) -> str:
        token, self._next = self._next, next(self._tokens, "")
        return token

    def _expect(self, token: str) -> None:
        if self._next != token:
            self._fail(f"'{token}'")
        self._take()

    def _fail(self, wanted: str) -> NoReturn:
        found = excerpt(self._next) if self._next else "the end of the line"
        raise InputError(
            f"{self._place}: the lattice has {found} where {wanted} belongs. "
            "Correct it, or use --format plain if the file is text."
        )
