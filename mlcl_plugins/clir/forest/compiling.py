"""How retrieval's inner loops are compiled."""

from collections.abc import Callable

import numba


def compiled(*, fastmath: bool = False) -> Callable[[Callable], Callable]:
    """numba's `njit`, which keeps the machine code on disk if it has anywhere to write."""

    def decorate(function: Callable) -> Callable:
        try:
            return numba.njit(cache=True, fastmath=fastmath)(function)
        except RuntimeError:  # the install and the home folder are both read-only
            return numba.njit(fastmath=fastmath)(function)

    return decorate
