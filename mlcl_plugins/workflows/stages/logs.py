"""Run a stage's command: log everything, and show our messages and the gist of fairseq's."""

import os
import re
import shlex
import subprocess
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from mlcl_plugins.files.errors import note
from mlcl_plugins.files.writing import whole_file
from mlcl_plugins.workflows.stages.processes import end_with_parent

_LOG_RECORD = re.compile(r"\d{4}-\d\d-\d\d [\d:]+ \| \w+ \| (\S+) \| (.*)")
_WORKER_PREFIX = re.compile(r"^\[rank\d+\]: ")
_PROGRESS_LOGGERS = ("train_inner", "valid")
_UNINFORMATIVE = re.compile(
    r" \| (wps|ups|wpb|bsz|lr|wall|train_wall|gnorm|clip|best_\w+) \S+"
    r"|, (wps|ups|wpb|bsz|lr|wall|train_wall|gnorm|clip)=[^,]+"
)


def run_logged(
    command: Sequence[str], environment: dict[str, str], *, log_path: Path, stdout: Path | None
) -> None:
    """Raises CalledProcessError, once the user has been told why."""
    log_path.parent.mkdir(exist_ok=True)
    terminal = _Terminal(Path(command[0]).name.startswith(("fairseq", "torchrun")))
    with ExitStack() as stack:
        log = stack.enter_context(open(log_path, "a", encoding="utf-8", buffering=1))
        log.write(f"$ {shlex.join(command)}\n")
        kept = stack.enter_context(whole_file(stdout)) if stdout else None
        process = subprocess.Popen(
            command,
            stdout=kept or subprocess.PIPE,
            stderr=subprocess.PIPE if kept else subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | environment | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=end_with_parent,
        )
        stack.enter_context(process)
        for line in process.stdout or process.stderr or ():
            log.write(line)
            terminal.show(line)
        if process.wait():
            terminal.explain_failure(log_path)
            raise subprocess.CalledProcessError(process.returncode, command)


class _Terminal:
    def __init__(self, from_fairseq: bool) -> None:
        self._from_fairseq = from_fairseq
        self._hidden: deque[str] = deque(maxlen=12)
        self._showed_error = False

    def show(self, line: str) -> None:
        text = _WORKER_PREFIX.sub("", line.rstrip())
        is_error = text.lower().startswith("error: ")
        if not (gist := self._gist(text)):
            self._hidden.append(line)
        elif not (is_error and self._showed_error):  # every worker meets the same fault
            note(f"  {gist}")
        self._showed_error |= is_error

    def explain_failure(self, log_path: Path) -> None:
        if not self._showed_error:
            note(f"{''.join(self._hidden)}error: stage {log_path.stem} failed. See {log_path}.")

    def _gist(self, line: str) -> str | None:
        if record := _LOG_RECORD.match(line):
            logger, message = record.groups()
            wanted = logger in _PROGRESS_LOGGERS or logger.startswith("mlcl")
            return _UNINFORMATIVE.sub("", message) if wanted else None
        wanted = not self._from_fairseq or line.startswith(("error: ", "warning: "))
        return line if wanted else None
