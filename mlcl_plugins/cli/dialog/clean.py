"""`mlcl dialog clean`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlcl_plugins.cli.dialog.options import out, paths, reads_chats
from mlcl_plugins.dialog.cleaning import MEANINGS
from mlcl_plugins.files.errors import note

if TYPE_CHECKING:
    from mlcl_plugins.dialog.data.logs import Reading

_REASON = click.Choice([reason.label for reason in MEANINGS])


@click.command()
@paths("log")
@out("The sound records, unchanged and in order.")
@click.option("--rejected", type=Path, help="The other records, each with its reason and turn.")
@click.option("--only", multiple=True, type=_REASON, metavar="REASON", help="Look only for this.")
@click.option("--skip", multiple=True, type=_REASON, metavar="REASON", help="Do not look for this.")
@click.option("--against", type=Path, metavar="OTHER_LOG", help="A test set: drop what is in it.")
@click.option(
    "--keep",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Keep at most this share: the best. By default, all that is not clearly bad.",
)
@click.option("--trim", is_flag=True, help="Keep a conversation up to its first bad answer.")
@click.option("--mask", is_flag=True, help="Keep a conversation, its bad answers at weight 0.")
@click.option("--calibrator", default="default", metavar="JUDGE", help="What finds `unfit`.")
@click.option("--report", type=Path, help="An HTML page with a histogram and samples.")
@reads_chats
def clean(log: Path, out: Path, reading: "Reading", **options: Any) -> None:
    """Drop the bad records of a chat log. It needs no training and no labels.

    The reasons are empty, template, error, echo, loop, refusal, universal, truncated, language,
    leaked, duplicate and unfit. Only unfit loads a model. --only and --skip may be repeated.

    After a kill, it goes on where it stopped. It is not a safety filter.
    """
    from mlcl_plugins.workflows.dialog.clean import clean_log

    options |= {name: getattr(reading, name) for name in ("history", "responder", "skip_bad")}
    cleaned = clean_log(log, out, **options)
    note("\n".join(cleaned.summary()))
