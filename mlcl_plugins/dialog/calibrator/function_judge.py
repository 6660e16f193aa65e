"""The user's own judge: a function `score(conversations) -> list[float]`."""

import math
import runpy
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from mlcl_plugins.dialog.calibrator.judge import Conversation, Judge, text_of
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.store import file_digest

_REMEDY = "It must return a list with one finite number for each conversation."


class FunctionJudge(Judge):
    """The function may name the languages that it knows in its attribute `languages`."""

    batch_size = 32

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function, self.name = function, getattr(function, "__name__", repr(function))
        self.identity = uuid.uuid4().hex  # nothing tells whether it is the one of an earlier run
        if languages := getattr(function, "languages", None):
            self.languages = frozenset([languages] if isinstance(languages, str) else languages)

    @classmethod
    def from_file(cls, path: Path, function: str) -> "FunctionJudge":
        """Run the file. As under `python FILE`, it can import its neighbours."""
        name = f"{path}:{function}"
        if not path.is_file():
            raise InputError(f"{path} is no file. Give a judge's code as FILE.py:FUNCTION.")
        sys.path.append(str(path.resolve().parent))
        with _failure_named(name):
            found = runpy.run_path(str(path), run_name=f"mlcl_judge_{path.stem}").get(function)
        if not callable(found):
            raise InputError(f"{path} has no function {function!r}. Name one as {path}:FUNCTION.")
        judge = cls(found)
        judge.name, judge.identity, judge.is_costly = name, (file_digest(path), function), True
        return judge

    def columns(self, conversations: Sequence[Conversation]) -> np.ndarray:
        with _failure_named(self.name):
            returned = self._function([deepcopy(list(messages)) for messages in conversations])
            scores = list(returned) if isinstance(returned, Iterator) else returned
        try:
            if isinstance(scores, str | Mapping):
                raise TypeError
            numbers = [float(score) for score in scores]
        except (TypeError, ValueError):
            raise InputError(f"{self.name} returned {excerpt(repr(scores))}. {_REMEDY}") from None
        if len(numbers) != len(conversations):
            counts = f"{len(numbers):,} scores for {len(conversations):,} conversations"
            raise InputError(f"{self.name} returned {counts}. {_REMEDY}")
        for number, conversation in zip(numbers, conversations, strict=True):
            if not math.isfinite(number):
                answer = excerpt(text_of(conversation[-1]))
                raise InputError(f"{self.name} gave {number} to the answer {answer}. {_REMEDY}")
        return np.repeat(numbers, 3).reshape(-1, 3)


@contextmanager
def _failure_named(name: str) -> Iterator[None]:
    """What the user's code prints goes to stderr, since stdout may be a command's result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename == name.rpartition(":")[0]]
        place = f" at line {own[-1].lineno}" if own else ""
        raise InputError(
            f"the judge {name} failed{place} with {type(error).__name__}: {error}. "
            "Mend that, and run again."
        ) from error
