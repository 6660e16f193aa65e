"""The arguments, options and output that several dialogue commands share."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.decorators import together
from mlcl_plugins.dialog import RERANK_WEIGHT

Command = Callable[..., None]

JUDGES = "`default`, a checkpoint, a reward model or FILE.py:FUNCTION"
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
PRECISION = click.option(
    "--precision",
    type=click.Choice(["fp32", "bf16", "auto"]),
    default="fp32",
    help="Of a pretrained model; auto is bf16 where the hardware has it.",
)


def paths(*names: str) -> Callable[[Command], Command]:
    """Positional arguments that are paths."""
    return together(*(click.argument(name, type=Path) for name in names))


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


# The options of `Responder`.
decodes = together(
    click.option(
        "--beam", type=COUNT, help="Beam size, or how many samples; by default as needed."
    ),
    click.option("--sample", is_flag=True, help="Draw at random. The next two options imply it."),
    click.option("--temperature", type=float, help="Below 1 is safer, above 1 wilder."),
    click.option("--top-p", type=float, help="Draw from the likeliest tokens with this much mass."),
    SEED,
    click.option(
        "--no-repeat-ngram-size",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="No N tokens occur twice in a response.",
    ),
    click.option(
        "--max-length", type=COUNT, help="In tokens; by default as the longest trained on."
    ),
    click.option("--history", type=click.IntRange(0), help="Earlier turns; by default as trained."),
    click.option("--mmi-path", type=Path, help="Rerank with this reverse model."),
    click.option("--mmi-weight", type=float, help="λ; by default as tuned, or else 0.5."),
    click.option("--mmi-length-bonus", type=float, help="γ; by default as tuned, or else 0."),
    click.option("--rerank-path", type=Path, help=f"Add the score of {JUDGES}."),
    click.option(
        "--rerank-weight",
        type=float,
        default=RERANK_WEIGHT,
        help="Weight of the calibrator's score.",
    ),
    PRECISION,
    click.option("--untuned", is_flag=True, help="Use the pretrained model as it was before."),
)


def out(what: str) -> Callable[[Command], Command]:
    return click.option("--out", required=True, type=Path, help=what)


def json_text(record: object) -> str:
    return json.dumps(record, indent=2, ensure_ascii=False)
