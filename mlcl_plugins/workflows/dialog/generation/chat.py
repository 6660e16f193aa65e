"""A conversation with a generator, a line at a time."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mlcl_plugins.dialog.data.turns import ASSISTANT, SYSTEM, USER, Turn
from mlcl_plugins.files.errors import note, warn
from mlcl_plugins.files.reading import arriving_lines
from mlcl_plugins.workflows.dialog.generation.respond import Responder

RESET = "/reset"


def chat_in_terminal(model: Path, *, system: str | None, **options: Any) -> Iterator[str]:
    """`options` are those of `Responder`."""
    responder = Responder(model, **options)
    task = responder._task
    if system and not (task.chat or task.history.turns):
        warn("this model reads no earlier turns, so --system has no effect.")
    if not sys.stdin.isatty():
        piped = (line for lines in arriving_lines("-") for line in lines)
        return converse(responder, piped, system=system)
    note(f"The model reads {task.history.turns} earlier turns. {RESET} forgets, and Ctrl-D ends.")
    return converse(responder, _typed_lines(), system=system)


def _typed_lines() -> Iterator[str]:
    import readline  # noqa: F401  (it gives `input` line editing)

    while True:
        try:
            yield input("> ")
        except EOFError:
            note("")
            return


def converse(responder: Responder, lines: Iterable[str], *, system: str | None) -> Iterator[str]:
    """The response to each line that is not empty. RESET forgets the conversation."""
    opening = [Turn(SYSTEM, system)] if system else []
    turns = list(opening)
    for line in filter(None, map(str.strip, lines)):
        if line == RESET:
            turns = list(opening)
            continue
        turns.append(Turn(USER, line))
        (response,) = responder.respond([turns])
        turns.append(Turn(ASSISTANT, response))
        yield response
