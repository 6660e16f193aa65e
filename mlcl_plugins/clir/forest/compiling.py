"""How retrieval's inner loops are compiled."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mlcl_plugins.files.guest import as_guest

is_interpreting = ContextVar("is_interpreting", default=False)


def compiled(**options: bool) -> Callable[[Callable], Callable]:
    """numba's `njit`, which keeps the machine code on disk if it has anywhere to write."""
    return lambda function: _Loop(function, options)


@contextmanager
def interpreting() -> Iterator[None]:
    """Run the loops as plain Python. For one query, that is quicker than loading numba."""
    token = is_interpreting.set(True)
    try:
        yield
    finally:
        is_interpreting.reset(token)


class _Loop:
    """Loads numba when it is first called."""

    def __init__(self, function: Callable, options: dict[str, bool]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options

    def __call__(self, *arguments: object, **named: object) -> Any:
        return (self._function if is_interpreting.get() else self.dispatcher)(*arguments, **named)

    @functools.cached_property
    def dispatcher(self) -> Any:
        numba = _numba()
        try:
            return numba.njit(cache=True, **self._options)(self._function)
        except RuntimeError:  # the install and the home folder are both read-only
            return numba.njit(**self._options)(self._function)

    @property
    def _numba_type_(self) -> object:
        """Lets one loop call another."""
        return self.dispatcher._numba_type_


@functools.cache
def _numba() -> Any:
    with as_guest():
        import numba

    return numba
