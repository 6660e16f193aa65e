"""Do a step's job: log everything, and show our own messages and the gist of fairseq's."""

import ctypes
import gc
import io
import re
import shlex
import sys
from collections import deque
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import IO

from mlcl_plugins.files.errors import InputError, describe, note
from mlcl_plugins.files.options import Reading, ReadOptions, reading_with
from mlcl_plugins.files.tables.columns import warn_of_unused_columns
from mlcl_plugins.workflows.runner.launcher import Launcher
from mlcl_plugins.workflows.runner.step import Command, Step

_LOG_RECORD = re.compile(r"\d{4}-\d\d-\d\d [\d:]+ \| \w+ \| (\S+) \| (.*)")
_WORKER_PREFIX = re.compile(r"^\[rank\d+\]: ")
_PROGRESS_LOGGERS = ("train_inner", "valid")
_UNINFORMATIVE = re.compile(
    r" \| (wps|ups|wpb|bsz|lr|wall|train_wall|gnorm|clip|best_\w+) \S+"
    r"|, (wps|ups|wpb|bsz|lr|wall|train_wall|gnorm|clip)=[^,]+"
)


class Jobs:
    """Each job is noted in RUN/commands.sh, and its output goes to RUN/logs."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._launcher = Launcher()
        self._tables = Reading(ReadOptions())  # which --column the steps' tables have followed

    def do(self, step: Step) -> None:
        """Raises InputError if it fails for a cause that is known, or in another process."""
        path = self._run / "logs" / f"{step.name}.log"
        path.parent.mkdir(exist_ok=True)
        with _appending(self._run / "commands.sh") as commands:
            commands.write(_as_shell(step.job) + "\n")
        with _appending(path) as log:
            log.write(f"> {_as_shell(step.job)}\n")
            if isinstance(step.job, Command):
                self.warn_of_unused_columns()  # before a long wait
                self._run_command(step.job, log)
            else:
                self._call(step.job, step.reading or ReadOptions(), log)

    def skip(self, step: Step) -> None:
        """Its choices of column were checked when it ran."""
        self._tables.followed.update(step.reading.columns if step.reading else ())

    def warn_of_unused_columns(self) -> None:
        warn_of_unused_columns(self._tables)
        self._tables.followed.update(self._tables.options.columns)

    def close(self) -> None:
        self._launcher.close()

    def _call(self, function: partial, options: ReadOptions, log: IO[str]) -> None:
        output = _Tee(log, sys.stderr)
        try:
            with redirect_stdout(output), redirect_stderr(output), reading_with(options) as tables:
                function()
        except Exception as error:
            log.write(describe(error) + "\n")
            raise
        if options.columns:
            self._tables = Reading(options, self._tables.followed | tables.followed)
        _free_memory()

    def _run_command(self, command: Command, log: IO[str]) -> None:
        hidden: deque[str] = deque(maxlen=12)
        errors = []

        def take(line: str) -> None:
            log.write(line)
            text = _WORKER_PREFIX.sub("", line.rstrip())
            if text.lower().startswith("error: "):  # every worker meets the same fault
                errors.append(text[len("error: ") :])
            elif gist := _gist(text):
                note(f"  {gist}")
            else:
                hidden.append(line)

        if self._launcher.run(command, take):
            if not errors:
                note("".join(hidden).rstrip())
            raise InputError(errors[0] if errors else f"this step failed. See {log.name}.")


class _Tee(io.TextIOBase):
    """Writes to the log, and indented to the terminal."""

    def __init__(self, log: IO[str], terminal: IO[str]) -> None:
        self._log, self._terminal, self._unfinished = log, terminal, ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            if not self._log.closed:  # a library that was imported meanwhile may write on
                self._log.write(line + "\n")
            print(f"  {line}", file=self._terminal, flush=True)
        return len(text)


def _appending(path: Path) -> IO[str]:
    return open(path, "a", encoding="utf-8", errors="backslashreplace", buffering=1)


def _as_shell(job: partial | Command) -> str:
    """A function call is a comment."""
    if isinstance(job, Command):
        return shlex.join(job.argv()) + (f" >{shlex.quote(str(job.stdout))}" if job.stdout else "")
    arguments = [*map(repr, job.args), *(f"{k}={value!r}" for k, value in job.keywords.items())]
    return f"# {job.func.__name__}({', '.join(arguments).replace('PosixPath', 'Path')})"


def _gist(line: str) -> str | None:
    if record := _LOG_RECORD.match(line):
        logger, message = record.groups()
        wanted = logger in _PROGRESS_LOGGERS or logger.startswith("mlcl")
        return _UNINFORMATIVE.sub("", message) if wanted else None
    return line if line.startswith("warning: ") else None


def _free_memory() -> None:
    """Give back what a step's models took, since a training in another process may follow."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc has it
        trim(0)
