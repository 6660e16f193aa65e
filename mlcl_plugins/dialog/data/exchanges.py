"""A response as text, with the turns before it."""

from collections.abc import Sequence
from typing import NamedTuple

TextPair = tuple[str, str] | tuple[str, str, Sequence[str]]


class Exchange(NamedTuple):
    query: str
    response: str
    history: tuple[str, ...] = ()  # the turns before the query, oldest first

    @classmethod
    def of(cls, pair: TextPair) -> "Exchange":
        parts: tuple = () if isinstance(pair, str) else tuple(pair)
        match parts:
            case (query, response):
                return cls(query, response)
            case (query, response, history) if not isinstance(history, str):
                return cls(query, response, tuple(history))
        raise TypeError("give (query, response) or (query, response, list of earlier turns)")

    @property
    def context(self) -> tuple[str, ...]:
        return (*self.history, self.query)
