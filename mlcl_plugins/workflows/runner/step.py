"""A step of a recipe, and the settings that its fingerprint is made of."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path

from mlcl_plugins.files.options import ReadOptions

# Each setting's values as text. A flag that is on has no values, and one that is not set has None.
Settings = dict[str, list[str] | None]
ARGUMENTS = ""  # the name under which the positional ones stand

_FLAG = re.compile(r"--?([a-z][\w-]*)(?:=(.*))?", re.DOTALL)
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


@dataclass(frozen=True)
class Command:
    """One of fairseq's commands. If `stdout` is given, what it prints goes to that file."""

    words: Sequence[object]
    stdout: Path | None = None

    def argv(self) -> list[str]:
        return list(map(str, self.words))


@dataclass(frozen=True)
class Step:
    """A function with its arguments, or a command, whose result is kept in RUN.

    Args:
        makes: what it writes, relative to RUN, perhaps with a *.
        after: the earlier steps whose results it uses.
        reads: the user's files and folders that it reads.
        reading: how those are read.
        afresh: it cannot resume, so what it left when it was cut short is cleared.
        version: raise it when the same settings and inputs come to give a better result.
    """

    name: str
    job: partial | Command
    _: KW_ONLY
    makes: Sequence[str] = ()
    after: Sequence["Step"] = ()
    reads: Sequence[Path] = ()
    reading: ReadOptions | None = None
    afresh: bool = False
    version: int = 1

    def settings(self, run: Path) -> Settings:
        if isinstance(self.job, Command):
            named = parse_options(self.job.argv())
        else:
            values = {"reading": self.reading, ARGUMENTS: self.job.args, **self.job.keywords}
            named = dict(_flattened(values.items()))
        return normalised(named, run, self.reads)


def parse_options(words: Iterable[str], *, repeatable: bool = False) -> Settings:
    """A command's words by option. The last use of an option counts, unless all do."""
    values: list[str] = []
    options: Settings = {ARGUMENTS: values}
    for word in words:
        if flag := _FLAG.fullmatch(word):
            name = flag[1].replace("-", "_")
            options[name] = values = (options.get(name) or []) if repeatable else []
            values += filter(None, [flag[2]])
        else:
            values.append(word)
    return options


def normalised(settings: Settings, run: Path, inputs: Sequence[Path]) -> Settings:
    """The same however its numbers are spelled, and wherever RUN and the inputs lie."""

    def number(word: str) -> str:
        return str(float(word)).removesuffix(".0") if _NUMBER.fullmatch(word) else word

    return {
        name: words and list(map(number, placeless(words, run, inputs)))
        for name, words in settings.items()
    }


def placeless(words: Sequence[str], run: Path, inputs: Sequence[Path]) -> list[str]:
    """Put RUN, INPUT0, INPUT1 and so on in place of their paths."""
    numbered = {os.path.normpath(path): f"INPUT{number}" for number, path in enumerate(inputs)}
    run_prefix = re.compile(f"^{re.escape(os.path.normpath(run))}(?=/|$)")
    paths = map(os.path.normpath, words)
    return [numbered.get(path) or run_prefix.sub("RUN", path) for path in paths]


def given(*paths: Path | tuple[Path, ...] | None) -> list[Path]:
    """For a step's `reads`: the paths that are not None."""
    return [path for path in leaves(paths) if isinstance(path, Path)]


def leaves(value: object) -> list[object]:
    """The values in nested lists and tuples, less those that are None."""
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def _flattened(values: Iterable[tuple[str, object]]) -> Iterator[tuple[str, list[str] | None]]:
    """A dataclass stands for its fields."""
    for name, value in values:
        if dataclasses.is_dataclass(value):
            yield from _flattened(vars(value).items())
        elif isinstance(value, bool):
            yield name, [] if value else None
        else:
            yield name, list(map(str, leaves(value))) or None
