"""`mlcl dialog clean`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlcl_plugins.cli.dialog.options import out, paths, reads_chats
from mlcl_plugins.files.errors import note

if TYPE_CHECKING:
    from mlcl_plugins.dialog.data.logs import Reading


@click.command()
@paths("log")
@out("The sound records, unchanged and in order.")
@click.option("--rejected", type=Path, help="The other records, each with a reason.")
@click.option(
    "--keep",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Keep at most this share: the best. By default, all that is not clearly bad.",
)
@click.option("--trim", is_flag=True, help="Keep a conversation up to its first bad answer.")
@click.option("--calibrator", default="default", metavar="C.pt", help="What judges the fit.")
@click.option("--report", type=Path, help="An HTML page with a histogram and samples.")
@reads_chats
def clean(log: Path, out: Path, reading: "Reading", **options: Any) -> None:
    """Drop a chat log's unfit, echoed, looping, empty, universal and duplicate answers.

    It needs no training and no labels. After a kill, it goes on where it stopped. It is not a
    safety filter.
    """
    from mlcl_plugins.workflows.dialog.clean import clean_log

    cleaned = clean_log(log, out, **options, **dataclasses.asdict(reading))
    note("\n".join(cleaned.summary()))
