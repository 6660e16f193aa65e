"""The `mlcl dialog` commands that hand results to other tools."""

from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.dialog.options import out, paths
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
    "--format",
    type=click.Choice(["spans", "tokens", "ms-swift"]),
    default="spans",
    help="By characters; in the model's tokens, for `weighted_loss`; or as ms-swift's loss_scale.",
)
@click.option(
    "--model", type=Path, help="The checkpoint whose weights these are; by default the RUN's."
)
@click.option(
    "--token-weights",
    type=click.Choice(["contrast", "paper"]),
    help="How scores become weights. This and the next two are by default as in training.",
)
@click.option(
    "--contrast-temperature",
    type=click.FloatRange(0, min_open=True),
    help="Lower makes the weights sharper.",
)
@click.option(
    "--pair-contrast",
    type=click.FloatRange(0, 10),
    help="How much a whole pair's score counts too.",
)
def export_weights(weights: Path, data: Path, out: Path, **options: Any) -> None:
    """Write each training pair with the weights that it is trained with, for another trainer."""
    from mlcl_plugins.workflows.dialog.export_weights import export_weights

    note(f"wrote {export_weights(weights, data, out, **options):,} pairs to {out}")
