"""How the user's files are to be read: what --encoding, --column and --skip-bad say."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

PathLike = str | Path
Choice = tuple[str, str]  # NAME and THEIRS, of --column NAME=THEIRS


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None  # of the files that are not Unicode
    columns: tuple[Choice, ...] = ()  # each holds only for the tables that have THEIRS
    skip_bad: bool = False  # pass over the files in a folder of documents that cannot be read


@dataclass(frozen=True)
class Reading:
    """The options in force, and the choices of column that some table has followed so far."""

    options: ReadOptions
    followed: set[Choice] = field(default_factory=set)

    def unfollowed(self) -> list[Choice]:
        return [choice for choice in self.options.columns if choice not in self.followed]


_current: ContextVar[Reading | None] = ContextVar("reading", default=None)


@contextmanager
def reading_with(options: ReadOptions) -> Iterator[Reading]:
    """Apply the options to every file that is read inside. Other threads are not affected."""
    reading = Reading(options)
    token = _current.set(reading)
    try:
        yield reading
    finally:
        _current.reset(token)


def current_reading() -> Reading:
    return _current.get() or Reading(ReadOptions())
