"""Run fairseq's commands, each in a fork of one process that has imported fairseq.

The import takes longer than most trainings of retrieval do, and this way a recipe pays for it once.
"""

import gc
import importlib
import json
import logging
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from mlcl_plugins.files.errors import describe, note
from mlcl_plugins.files.writing import whole_file
from mlcl_plugins.workflows.runner.processes import collect_seldom, end_with_parent
from mlcl_plugins.workflows.runner.step import Command

_STATUS = "\0exit status "  # ends a command's output
_DEFAULT_ENVIRONMENT = {
    # Let glibc reuse large blocks. Otherwise every batch on a CPU pays for fresh pages.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    # torch's threads would spin while they wait, and starve the one that shares a busy core.
    "OMP_WAIT_POLICY": "PASSIVE",
}


class Launcher:
    """Its process starts with the first command."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def run(self, command: Command, take: Callable[[str], None]) -> int:
        """Hand each line of the command's output to `take`, and return its exit status."""
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        request = [command.argv(), command.stdout and str(command.stdout)]
        print(json.dumps(request), file=process.stdin, flush=True)
        for line in process.stdout:
            text, is_last, status = line.partition(_STATUS)
            take(text)
            if is_last:
                return int(status)
        return 1

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.terminate()  # a command that still runs ends with it


def _start() -> "subprocess.Popen[str]":
    # The commands must be this environment's, even if it was never activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env={**_DEFAULT_ENVIRONMENT, **os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"},
    )


def _serve() -> None:
    collect_seldom()
    end_with_parent()
    for name in ("fairseq", "torch._dynamo"):  # torch's optimisers import the second
        importlib.import_module(name)
    logging.root.handlers.clear()  # fairseq set these, and each command sets its own
    logging.root.setLevel(logging.WARNING)
    has_gpu = sys.modules["torch"].cuda.is_available()
    gc.freeze()
    for request in sys.stdin:
        argv, stdout = json.loads(request)
        # A fork cannot use a GPU that its parent has looked at.
        start = _call if argv[0].startswith("fairseq-") and not has_gpu else _execute
        status = 0
        try:
            with ExitStack() as stack:
                output = stack.enter_context(whole_file(stdout)) if stdout else sys.stdout
                fork = multiprocessing.get_context("fork")
                child = fork.Process(target=_in_child, args=(start, argv, output.fileno()))
                child.start()
                child.join()
                if child.exitcode:
                    raise subprocess.CalledProcessError(child.exitcode, argv)
        except subprocess.CalledProcessError as failure:
            status = failure.returncode
        except OSError as error:
            note(describe(error))
            status = 1
        print(f"{_STATUS}{status}", flush=True)


def _in_child(start: Callable[[list[str]], None], argv: list[str], output: int) -> None:
    end_with_parent()
    os.dup2(output, 1)
    try:
        start(argv)
    except Exception:
        sys.excepthook(*sys.exc_info())  # ours gives one message for bad input
        sys.exit(1)


def _call(argv: list[str]) -> None:
    sys.argv = argv
    importlib.import_module(f"fairseq_cli.{argv[0].removeprefix('fairseq-')}").cli_main()


def _execute(argv: list[str]) -> None:
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    _serve()
