"""The arguments, options and output that several dialogue commands share."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]

COUNT = click.IntRange(min=1)
SEED = click.option("--seed", type=click.IntRange(0, 2**31), default=1, help="Random seed.")
ROLLOUT = click.option(
    "--rollout",
    type=click.Choice(["token", "prefix"]),
    default="token",
    help="Start a sample at the token, or continue the response up to it.",
)
VECTORS = click.option(
    "--vectors", type=Path, help="word2vec or GloVe text, for Average, Extrema and Greedy."
)


def paths(*names: str) -> Callable[[Command], Command]:
    """Positional arguments that are paths."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = click.argument(name, type=Path)(command)
        return command

    return decorate


def reads_chats(command: Command) -> Command:
    """The options for PAIRS, which the command gets as one argument, `reading`."""

    @click.option(
        "--history",
        type=click.IntRange(0, 1000),
        metavar="N",
        help="Earlier turns to read; by default 3, or none in a plain table of pairs.",
    )
    @click.option("--responder", metavar="NAME", help="The speaker whose turns are the responses.")
    @click.option("--skip-bad", is_flag=True, help="Pass over malformed records, and count them.")
    @functools.wraps(command)
    def gathered(history: int | None, responder: str | None, skip_bad: bool, **rest: Any) -> None:
        from mlcl_plugins.dialog.data.logs import Reading

        command(reading=Reading(history=history, responder=responder, skip_bad=skip_bad), **rest)

    return gathered


def out(what: str) -> Callable[[Command], Command]:
    return click.option("--out", required=True, type=Path, help=what)


def json_text(record: object) -> str:
    return json.dumps(record, indent=2, ensure_ascii=False)
