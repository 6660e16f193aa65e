"""How faults in a user's input are reported."""

import sys
from collections.abc import Sequence


class InputError(Exception):
    """A fault that the user can mend. The message gives the place, the cause and the remedy."""


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"warning: {message}")


def describe(error: InputError | OSError) -> str:
    """The one message that a user sees in place of a traceback."""
    if isinstance(error, InputError):
        return f"error: {error}"
    place = f"{error.filename}: " if error.filename else ""
    return (
        f"error: {place}{error.strerror or error}. "
        "Check the path, its permissions and the free space, then run again."
    )


def excerpt(text: str, limit: int = 40) -> str:
    """Quote a value for a message, without flooding the terminal."""
    return repr(text if len(text) <= limit else text[:limit] + "...")


def excerpts(texts: Sequence[str], limit: int = 12) -> str:
    """Quote a row or a list of names."""
    return ", ".join(map(excerpt, texts[:limit])) + (", ..." if len(texts) > limit else "")
