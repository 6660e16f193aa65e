"""The `mlcl dialog` commands that hand results to other tools."""

from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.dialog.options import out, paths
from mlcl_plugins.dialog import CONTRAST_TEMPERATURE, PAIR_CONTRAST
from mlcl_plugins.files.errors import note


@click.command()
@paths("model")
@out("The folder to write.")
def export(model: Path, out: Path) -> None:
    """Write a tuned pretrained model as a folder that transformers loads without mlcl."""
    from mlcl_plugins.workflows.dialog.export import export_model

    export_model(model, out)
    note(f"wrote {out}, for AutoModelForCausalLM and AutoTokenizer")


@click.command("export-weights")
@paths("weights", "data")
@out("The JSON lines to write.")
@click.option(
    "--token-weights",
    type=click.Choice(["contrast", "paper"]),
    default="contrast",
    help="How scores become weights, as in training.",
)
@click.option(
    "--contrast-temperature",
    type=click.FloatRange(0, min_open=True),
    default=CONTRAST_TEMPERATURE,
    help="Lower makes the weights sharper.",
)
@click.option(
    "--pair-contrast",
    type=click.FloatRange(0, 10),
    default=PAIR_CONTRAST,
    help="How much a whole pair's score counts too.",
)
def export_weights(weights: Path, data: Path, out: Path, **options: Any) -> None:
    """Write each training pair with the weights of its response's characters, for any trainer."""
    from mlcl_plugins.workflows.dialog.export import export_weights

    note(f"wrote {export_weights(weights, data, out, **options):,} pairs to {out}")
