"""Run mlcl's and fairseq's commands in this process, which saves seconds for each."""

import contextlib
import importlib
import io
import sys
from unittest import mock

from click.testing import CliRunner

from mlcl_plugins.cli import main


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
    from fairseq import checkpoint_utils
    from fairseq.logging import metrics
    from fairseq_cli import train

    for function in (checkpoint_utils.save_checkpoint, train.should_stop_early):
        vars(function).pop("best", None)
    metrics.reset()
    argv = [f"fairseq-{command}", *map(str, arguments), "--user-dir", "mlcl_plugins"]
    if command != "preprocess":
        argv += ["--cpu", "--num-workers", "0"]
    printed = io.StringIO()
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(printed):
        importlib.import_module(f"fairseq_cli.{command}").cli_main()
    return printed.getvalue()
