"""The `mlcl dialog` commands that use trained models."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlcl_plugins.cli.dialog.options import (
    COUNT,
    ROLLOUT,
    SEED,
    VECTORS,
    decodes,
    json_text,
    out,
    paths,
    reads_chats,
)
from mlcl_plugins.files.errors import InputError

if TYPE_CHECKING:
    from mlcl_plugins.dialog.data.logs import Reading


@click.command()
@paths("model")
@click.option(
    "--input",
    "source",
    type=Path,
    default="-",
    help="A query on each line: text, or a chat log's JSON.",
)
@decodes
@click.option("--nbest", type=COUNT, default=1, help="Responses for each query, with --json.")
@click.option("--json", "as_json", is_flag=True, help="Print an object with scores on each line.")
def respond(model: Path, source: Path, nbest: int, as_json: bool, **options: Any) -> None:
    """Answer raw queries, line for line. A pipe's lines are answered as they arrive."""
    from mlcl_plugins.workflows.dialog.generation.respond import respond_to_file

    if nbest > 1 and not as_json:
        raise InputError("plain output has one response on each line. Add --json to --nbest.")
    for query, responses in respond_to_file(model, source, nbest=nbest, **options):
        record = {"query": query, "responses": [dataclasses.asdict(r) for r in responses]}
        one_line = " ".join(responses[0].text.splitlines())
        click.echo(json.dumps(record, ensure_ascii=False) if as_json else one_line)


@click.command()
@paths("model")
@click.option("--system", help="A system turn that opens the conversation.")
@decodes
def chat(model: Path, system: str | None, **options: Any) -> None:
    """Talk to a generator. /reset starts a new conversation, and Ctrl-D ends it."""
    from mlcl_plugins.workflows.dialog.generation.chat import chat_in_terminal

    for response in chat_in_terminal(model, system=system, **options):
        click.echo(response)


@click.command()
@paths("calibrator", "pairs")
@click.option(
    "--out",
    type=Path,
    help="Write to this file. A .csv is for spreadsheets, where its text cannot run as a formula.",
)
@reads_chats
def score(calibrator: Path, pairs: Path, out: Path | None, reading: "Reading") -> None:
    """Print each pair as TSV, with the columns ns, pt, pair and predicted (their mean).

    CALIBRATOR is `default`, a checkpoint, a reward model or FILE.py:FUNCTION. The last two have
    one score, which fills all four columns.
    """
    from mlcl_plugins.files.tables import tsv_line
    from mlcl_plugins.workflows.dialog.scoring.scored_log import scored_table, write_scored_table

    if out:
        write_scored_table(calibrator, pairs, out, reading)
        return
    for row in scored_table(calibrator, pairs, reading):
        click.echo(tsv_line(row))


@click.command()
@paths("model", "calibrator", "pairs")
@out("The HTML file to write.")
@ROLLOUT
@click.option("--rollouts", type=COUNT, default=16, help="Samples for each token.")
@click.option("--limit", type=COUNT, default=50, help="How many pairs to show.")
@reads_chats
@SEED
def explain(model: Path, calibrator: Path, pairs: Path, out: Path, **options: Any) -> None:
    """Draw each token's score q_t as a heat map, as in the paper's Figure 2."""
    from mlcl_plugins.workflows.dialog.scoring.explain import explain

    explain(model, calibrator, pairs, out, **options)


@click.command()
@click.argument("hypotheses", metavar="HYP...", nargs=-1, required=True)
@click.option("--reference", "references", multiple=True, required=True, help="May be repeated.")
@click.option("--queries", type=Path, help="What the responses answer, to count echoes.")
@VECTORS
@click.option("--lang", help="Language code; by default guessed from the references.")
@click.option("--json", "as_json", is_flag=True, help="Print one object, keyed by each HYP.")
def evaluate(
    hypotheses: tuple[str, ...],
    references: tuple[str, ...],
    queries: Path | None,
    vectors: Path | None,
    lang: str | None,
    as_json: bool,
) -> None:
    """BLEU, embedding similarity, diversity, echoes and length of raw responses, one a line."""
    from mlcl_plugins.workflows.dialog.evaluation.evaluate import evaluate_files

    evaluation = evaluate_files(hypotheses, references, queries=queries, vectors=vectors, lang=lang)
    click.echo(json_text(evaluation.record()) if as_json else evaluation.text())
