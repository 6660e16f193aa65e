"""The columns that a table should have, and which of a file's names stands for which."""

import re
from collections.abc import Mapping, Sequence

from mlcl_plugins.files.errors import InputError


class Columns:
    """Case, `-`, `_` and blanks in names don't count.

    Args:
        names: the known columns, in the order assumed when there is no header.
        required: how many of the first columns must be there.
        aliases: other names of known columns, the better ones first.
    """

    def __init__(self, names: Sequence[str], required: int, aliases: Mapping[str, str]) -> None:
        self.names = list(names)
        self.required = self.names[:required]
        self.wanted = f"the columns {', '.join(self.required)}"
        spellings = {name: name for name in names} | dict(aliases)
        self._column_of = {plain(name): column for name, column in spellings.items()}
        self._preference = {name: rank for rank, name in enumerate(self._column_of)}

    def places(self, names: Sequence[str]) -> dict[str, int]:
        """Where each known column is among a file's names. Its own name beats an alias."""

        def rank(place: int) -> tuple[int, bool]:
            is_beir_id = names[place].startswith("_")  # `_id` beats any other `id`
            return self._preference[plain(names[place])], not is_beir_id

        return {column: min(places, key=rank) for column, places in self._claims(names).items()}

    def missing(self, names: Sequence[str]) -> list[str]:
        claims = self._claims(names)
        return [column for column in self.required if column not in claims]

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
                    "Drop or rename one."
                )

    def _claims(self, names: Sequence[str]) -> dict[str, list[int]]:
        claims: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            if column := self._column_of.get(plain(name)):
                claims.setdefault(column, []).append(index)
        return claims


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
