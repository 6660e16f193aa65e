"""The commands that judge runs and checkpoints."""

import json
from pathlib import Path

import click

from mlcl_plugins.cli.clir.options import emit, glossary_file, output_file, self_matches

_MAX_FUSED_RUNS = 4  # the grid of weights grows exponentially


@click.command()
@click.argument("qrels", type=Path)
@click.argument("runs", nargs=-1, required=True)
@click.option("--measure", "measures", multiple=True, help="One more, such as P@10; repeatable.")
@self_matches
@click.option("--json", "as_json", is_flag=True)
def evaluate(
    qrels: Path,
    runs: tuple[str, ...],
    measures: tuple[str, ...],
    drop_self_matches: bool,
    as_json: bool,
) -> None:
    """MAP and nDCG of TREC runs, with p-values against the first run."""
    from mlcl_plugins.workflows.clir.evaluation.evaluate import evaluate_runs, table

    results = evaluate_runs(qrels, runs, measures=measures, drop_self_matches=drop_self_matches)
    click.echo(json.dumps(results, indent=2, ensure_ascii=False) if as_json else table(results))


@click.command()
@click.option(
    "--run",
    "pairs",
    required=True,
    multiple=True,
    nargs=2,
    metavar="DEV TEST",
    help="One system's runs on the dev queries and on the queries to fuse; give 2 to 4.",
)
@click.option("--qrels", required=True, type=Path, help="The dev judgements.")
@output_file
def fuse(pairs: tuple[tuple[str, str], ...], qrels: Path, out: Path | None) -> None:
    """Fuse TREC runs, with the weights that give the best MAP on dev."""
    from mlcl_plugins.workflows.clir.evaluation.fuse import fuse_runs

    if not 2 <= len(pairs) <= _MAX_FUSED_RUNS or len({dev for dev, _ in pairs}) < len(pairs):
        raise click.UsageError(f"Give --run for 2 to {_MAX_FUSED_RUNS} different systems.")
    emit(fuse_runs(pairs, qrels, out=out), out)


@click.command()
@click.argument("data", type=Path)
@click.argument("checkpoints", nargs=-1, required=True, type=Path)
@click.option("--out", required=True, type=Path, help="A folder for the runs and the report.")
@glossary_file
def report(data: Path, checkpoints: tuple[Path, ...], out: Path, glossary: Path | None) -> None:
    """Choose among checkpoints and the untuned weights on dev, and report on test."""
    from mlcl_plugins.workflows.clir.evaluation.report import summary, write_report

    click.echo(summary(write_report(data, checkpoints, out, glossary), out))
