"""How faults in a user's input are reported."""

import sys
from collections.abc import Sequence


class InputError(Exception):
    """A fault that the user can mend. The message gives the place, the cause and the remedy."""


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"warning: {message}")


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """By its name, since most commands never import torch."""
    return type(error).__name__ == "OutOfMemoryError"


def describe(error: BaseException) -> str:
    """The one message that a user sees in place of a traceback."""
    if is_out_of_gpu_memory(error):
        return (
            "error: the GPU ran out of memory. Stop other jobs on it, or lower --beam or "
            "--batch-size, or give --precision bf16. With CUDA_VISIBLE_DEVICES= the CPU is used."
        )
    if not isinstance(error, OSError):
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
