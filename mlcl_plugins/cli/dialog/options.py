"""The arguments, options and output that several dialogue commands share."""

import json
from collections.abc import Callable
from pathlib import Path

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


def out(what: str) -> Callable[[Command], Command]:
    return click.option("--out", required=True, type=Path, help=what)


def json_text(record: object) -> str:
    return json.dumps(record, indent=2, ensure_ascii=False)
