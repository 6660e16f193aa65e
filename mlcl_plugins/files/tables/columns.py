"""The columns that a table should have, and which of a file's names stands for which."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.options import Choice, Reading, current_reading


def warn_of_unused_columns(reading: Reading) -> None:
    for choice in reading.unfollowed():
        warn(f"{column_flag(*choice)} fits no table that this command read. Check both names.")


def column_flag(name: str, theirs: str) -> str:
    """The option, as it is typed in a shell."""
    is_one_word = re.fullmatch(r"[\w.-]+", theirs)
    return f"--column {name}={theirs if is_one_word else shlex.quote(theirs)}"


class Shape(NamedTuple):
    names: Sequence[str]  # the known columns, in the order assumed when there is no header
    required: int  # how many of the first must be there
    aliases: Mapping[str, str] = {}  # other names of known columns, the better ones first
    by_name: Sequence[str] = ()  # further columns, which are read only under their names
    is_flat: bool = True  # it fits a TSV or CSV table too


class Columns:
    """Case, `-`, `_` and blanks in names don't count. `or_else` serves names that lack a column."""

    def __init__(self, shape: Shape, or_else: Sequence[Shape] = ()) -> None:
        self.names = list(shape.names)
        self.required = self.names[: shape.required]
        self.wanted = f"the columns {', '.join(self.required or self.names)}"
        self._is_flat = shape.is_flat
        self._others = [Columns(other) for other in or_else]
        spellings = {name: name for name in (*shape.names, *shape.by_name)} | dict(shape.aliases)
        self._column_of = {plain(name): column for name, column in spellings.items()}
        self._preference = {name: rank for rank, name in enumerate(self._column_of)}
        self._reading = current_reading()
        self._choices: dict[Choice, str] = {
            (name, theirs): self._column_of[plain(name)]
            for name, theirs in self._reading.options.columns
            if plain(name) in self._column_of
        }

    def places(self, names: Sequence[str]) -> dict[str, int]:
        """Where each known column is among a file's names.

        --column beats the column's own name, which beats an alias.
        """

        def rank(place: int) -> tuple[int, bool]:
            is_beir_id = names[place].startswith("_")  # `_id` beats any other `id`
            return self._preference.get(plain(names[place]), 0), not is_beir_id

        return {column: min(places, key=rank) for column, places in self._claims(names).items()}

    def take(self, names: Sequence[str]) -> dict[str, int]:
        """`places`, for names that are known to be a header or a record's keys."""
        self._reading.followed.update(self._chosen(names))
        return self.places(names)

    def numbered(self, width: int) -> dict[str, int]:
        """The places that --column gives by number, for a table without a header."""
        places = {}
        for choice, column in self._choices.items():
            if choice[1] in map(str, range(1, width + 1)):
                places[column] = int(choice[1]) - 1
                self._reading.followed.add(choice)
        return places

    def missing(self, names: Sequence[str]) -> list[str]:
        claims = self._claims(names)
        return [column for column in self.required if column not in claims]

    def lacking(self, names: Sequence[str]) -> list[str]:
        """What names that do not fit should have."""
        return self.missing(names) or self.names[:1]

    def fit(self, names: Sequence[str]) -> bool:
        own = bool(self._claims(names)) and not self.missing(names)
        return own or any(other.fit(names) for other in self._others)

    def fitting(self, names: Sequence[str]) -> "Columns":
        """Of the shapes that fit, the first that follows the most of --column."""
        shapes = [shape for shape in (self, *self._others) if not shape.missing(names)]
        return max(shapes, key=lambda shape: len(shape._chosen(names)), default=self)

    def for_width(self, width: int) -> "Columns":
        """For a table without a header: the first shape that needs no more columns than it has."""
        return next((each for each in (self, *self._others) if len(each.required) <= width), self)

    def nearest(self, names: Sequence[str]) -> "Columns":
        """For a message: the first flat shape that lacks one column only, and has room for it."""
        shapes = (shape for shape in (self, *self._others) if shape._is_flat)
        roomy = (shape for shape in shapes if len(names) >= len(shape.required))
        return next((shape for shape in roomy if len(shape.missing(names)) == 1), self)

    def are_chosen(self, names: Sequence[str]) -> bool:
        return bool(self._chosen(names))

    def unused(self, names: Sequence[str]) -> list[str]:
        taken = self.places(names).values()
        return [name for index, name in enumerate(names) if index not in taken and name.strip()]

    def advice(self, names: Sequence[str]) -> str:
        """The options that would give the missing columns, were they the unused ones in order."""
        missing = self.lacking(names)
        spare = [name.strip() for name in self.unused(names)]
        if len(spare) != len(missing):
            spare = ["THEIRS"] * len(missing)
        return " ".join(map(column_flag, missing, spare))

    def refuse_rivals(self, names: Sequence[str], place: str) -> None:
        """Beside `id`, a `topic` is an extra column, but a `query_id` may be the one meant."""
        claims = self._claims(names)
        for column in self.names:
            rivals = [names[index] for index in claims.get(column, [])]
            alike = [name for name in rivals if plain(name).endswith(plain(column)[-2:])]
            if len(rivals) > 1 and len(alike) != 1:
                first, second = (alike or rivals)[:2]
                raise InputError(
                    f"{place}: '{column}' is named twice, as '{first}' and '{second}'. "
                    f"Rename one, or choose with {column_flag(column, second.strip())}."
                )

    def _chosen(self, names: Sequence[str]) -> dict[Choice, list[int]]:
        """Where the names that --column gives are. An exact spelling tells `id` from `_id`."""
        chosen = {}
        for choice in self._choices:
            theirs = choice[1]
            exact = [index for index, name in enumerate(names) if name.strip() == theirs]
            alike = [index for index, name in enumerate(names) if plain(name) == plain(theirs)]
            if alike and not theirs.isdecimal():
                chosen[choice] = exact or alike
        return chosen

    def _claims(self, names: Sequence[str]) -> dict[str, list[int]]:
        chosen = {self._choices[choice]: places for choice, places in self._chosen(names).items()}
        taken = {index for places in chosen.values() for index in places}
        claims: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            if index not in taken and (column := self._column_of.get(plain(name))):
                claims.setdefault(column, []).append(index)
        return claims | chosen


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
