"""Run mlcl's and fairseq's commands in this process, which saves seconds for each."""

import atexit
import contextlib
import functools
import importlib
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template
from unittest import mock

from click.testing import CliRunner

from mlcl_plugins.cli import main

ROOT = Path(__file__).parents[1]
PRELOADED = ROOT / "tests" / "preloaded"


def mlcl(*arguments, input=None):
    """Run a command that must succeed; the result has .stdout and .stderr."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def mlcl_error(*arguments, input=None):
    """Run a command that must fail with one message, and return the message."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == 1, result.output
    errors = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert len(errors) == 1, result.stderr
    return errors[0]


def fairseq(command, *arguments):
    """Run fairseq-COMMAND, and return what it printed."""
    import torch
    from fairseq import checkpoint_utils
    from fairseq.logging import metrics, progress_bar
    from fairseq_cli import train

    for function in (checkpoint_utils.save_checkpoint, train.should_stop_early):
        vars(function).pop("best", None)
    metrics.reset()
    progress_bar._tensorboard_writers.clear()
    argv = [f"fairseq-{command}", *map(str, arguments), "--user-dir", "mlcl_plugins"]
    if command != "preprocess":
        is_pretending = isinstance(torch.cuda.is_available, mock.Mock)  # see pretend_gpu.py
        argv += ["--num-workers", "0", *([] if is_pretending else ["--cpu"])]
    printed = io.StringIO()
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(printed):
        importlib.import_module(f"fairseq_cli.{command}").cli_main()
    return printed.getvalue()


def recipe(name, *arguments, **options):
    return script(f"{name}.sh", *arguments, **options)


def script(name, *arguments, cwd=None, preloaded=True):
    """A true command-line run, whose slow commands start from a process that has torch loaded."""
    command = [ROOT / "recipes" / name, *map(str, arguments)]
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": programs}
    if preloaded and "--help" not in arguments:
        paths = filter(None, [str(PRELOADED), os.environ.get("PYTHONPATH")])
        environment |= {"PYTHONPATH": os.pathsep.join(paths), "MLCL_TEST_SOCKET": _server()}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@functools.cache
def _server():
    resources = contextlib.ExitStack()
    atexit.register(resources.close)
    address = os.path.join(resources.enter_context(tempfile.TemporaryDirectory()), "socket")
    command = [sys.executable, "-u", "-P", PRELOADED / "server.py", address]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert resources.enter_context(server).stdout.readline() == b"ready\n"
    return address


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def run_as_typed(block):
    variables = {}
    for line in block.replace("\\\n", "").splitlines():
        if not line or line.startswith("#"):
            continue
        program, *arguments = shlex.split(Template(line).substitute(variables), comments=True)
        if "=" in program:
            variables.update([program.split("=")])
        elif [program, *arguments[:1]] == ["mlcl", "recipe"]:
            done = recipe(*arguments[1:])
            assert done.returncode == 0, done.stderr
        elif program == "mlcl":
            mlcl(*arguments)
        elif program.startswith("recipes/"):
            done = recipe(Path(program).stem, *arguments)
            assert done.returncode == 0, done.stderr
        else:
            fairseq(program.removeprefix("fairseq-"), *arguments)
