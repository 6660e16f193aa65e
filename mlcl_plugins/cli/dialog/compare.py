"""The `mlcl dialog` commands that compare systems."""

from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.dialog.options import COUNT, SEED, json_text, out, paths
from mlcl_plugins.files.errors import note
from mlcl_plugins.workflows.dialog.evaluation.systems import REWEIGHED


@click.command()
@click.argument("kind", type=click.Choice(REWEIGHED))
@paths("data")
@out("The folder to write, for --weights-path.")
@click.option(
    "--scores",
    type=Path,
    help="From `weigh`: for ns, pt, pair, sentence, constant, shuffled, filtered.",
)
@click.option("--calibrator", type=Path, help="For cn.")
@click.option("--word-vectors", type=Path, help="For df; by default learned from the corpus.")
@click.option(
    "--contrast-temperature",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="For constant: that of the system it controls for.",
)
@click.option("--pair-contrast", type=click.FloatRange(0, 10), default=0.0, help="Likewise.")
@SEED
def reweigh(kind: str, data: Path, out: Path, **options: Any) -> None:
    """Write the token weights of a baseline, an ablation or a control."""
    from mlcl_plugins.workflows.dialog.weighting.reweigh import Reweighing

    Reweighing(data, **options).write(kind, out)


@click.command()
@paths("queries")
@click.argument("hypotheses", metavar="HYP...", nargs=-1, required=True)
@out("The folder to send to the raters. Its key goes beside it, to OUT.key.json.")
@click.option("--raters", type=COUNT, default=3, help="How many sheets.")
@click.option("--count", type=COUNT, default=200, help="Queries to sample.")
@SEED
def sheets(queries: Path, hypotheses: tuple[str, ...], out: Path, **options: Any) -> None:
    """Write blind, shuffled rating sheets from several systems' responses."""
    from mlcl_plugins.workflows.dialog.evaluation.sheets import key_file, write_sheets

    items = write_sheets(queries, hypotheses, out, **options)
    note(f"wrote {options['raters']} sheets of {items:,} responses, and instructions, to {out}")
    note(f"Keep {key_file(out)}, which says whose each response is.")


@click.command()
@paths("folder")
@click.argument("filled", metavar="[SHEET]...", nargs=-1, type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print one object.")
def ratings(folder: Path, filled: tuple[Path, ...], as_json: bool) -> None:
    """Read filled sheets (by default those in FOLDER); print the paper's Table 3 and kappa."""
    from mlcl_plugins.workflows.dialog.evaluation.sheets import read_ratings

    result = read_ratings(folder, filled)
    click.echo(json_text(result._asdict()) if as_json else result.text())
