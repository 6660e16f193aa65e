"""The `mlcl dialog` commands that use trained models."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.dialog.options import COUNT, ROLLOUT, SEED, VECTORS, out, paths
from mlcl_plugins.dialog import RERANK_WEIGHT
from mlcl_plugins.files.errors import InputError, note

_QUERIES_AT_ONCE = 4096


@click.command()
@paths("model")
@click.option("--input", "source", type=Path, default="-", help="Queries, one on each line.")
@click.option("--mmi-path", type=Path, help="Rerank with this reverse model.")
@click.option("--mmi-weight", type=float, help="λ; by default as tuned, or else 0.5.")
@click.option("--mmi-length-bonus", type=float, help="γ; by default as tuned, or else 0.")
@click.option("--rerank-path", type=Path, help="Add this calibrator's score to each candidate's.")
@click.option(
    "--rerank-weight", type=float, default=RERANK_WEIGHT, help="Weight of the calibrator's score."
)
@click.option("--beam", type=COUNT, help="Beam size; by default 5, or 50 with MMI.")
@click.option("--nbest", type=COUNT, default=1, help="Responses for each query, with --json.")
@click.option("--json", "as_json", is_flag=True, help="Print an object with scores on each line.")
def respond(model: Path, source: Path, nbest: int, as_json: bool, **options: Any) -> None:
    """Answer raw queries, line for line."""
    from mlcl_plugins.files.reading import numbered_lines
    from mlcl_plugins.workflows.dialog.respond import BEAM, MMI_BEAM, Responder, batched

    beam = options.pop("beam") or max(nbest, MMI_BEAM if options["mmi_path"] else BEAM)
    if nbest > beam:
        raise InputError(f"--nbest {nbest} is more than --beam {beam}. Raise the beam.")
    if nbest > 1 and not as_json:
        raise InputError("plain output has one response on each line. Add --json to --nbest.")
    responder = Responder(model, beam=beam, **options)
    typed = str(source) == "-" and sys.stdin.isatty()
    lines = (
        (line.rstrip("\n") for line in sys.stdin)
        if typed
        else (t for _, t in numbered_lines(source))
    )
    for queries in batched(lines, 1 if typed else _QUERIES_AT_ONCE):
        for query, responses in zip(queries, responder.nbest(queries, nbest), strict=True):
            record = {"query": query, "responses": [dataclasses.asdict(r) for r in responses]}
            click.echo(json.dumps(record, ensure_ascii=False) if as_json else responses[0].text)


@click.command()
@paths("calibrator", "pairs")
def score(calibrator: Path, pairs: Path) -> None:
    """Print the table as TSV, with the columns ns, pt, pair and predicted (their mean)."""
    from mlcl_plugins.workflows.dialog.score import scored_table

    for line in scored_table(calibrator, pairs):
        click.echo(line)


@click.command("filter")
@paths("calibrator", "pairs")
@click.option("--keep", type=click.FloatRange(0, 1), default=0.8, help="The share to keep.")
@out("The best rows, unchanged and in order.")
@click.option("--rejected", type=Path, help="The other rows.")
@click.option(
    "--by",
    type=click.Choice(["predicted", "ns", "pt", "pair"]),
    default="predicted",
    help="The score to rank by. pt agrees best with ratings.",
)
def filter_pairs(
    calibrator: Path, pairs: Path, keep: float, out: Path, rejected: Path | None, by: str
) -> None:
    """Keep the pairs that the calibrator scores highest."""
    from mlcl_plugins.workflows.dialog.score import filter_table

    kept, total = filter_table(calibrator, pairs, share=keep, by=by, out=out, rejected=rejected)
    note(f"kept {kept:,} of {total:,} pairs")


@click.command()
@paths("model", "calibrator", "pairs")
@out("The HTML file to write.")
@ROLLOUT
@click.option("--rollouts", type=COUNT, default=16, help="Samples for each token.")
@click.option("--limit", type=COUNT, default=50, help="How many pairs to show.")
@SEED
def explain(
    model: Path, calibrator: Path, pairs: Path, out: Path, limit: int, **options: Any
) -> None:
    """Draw each token's score q_t as a heat map, as in the paper's Figure 2."""
    import itertools

    from mlcl_plugins.dialog.data.pairs import open_pairs
    from mlcl_plugins.files.html import write_page
    from mlcl_plugins.files.writing import protect_inputs
    from mlcl_plugins.workflows.dialog.explain import heat_map

    protect_inputs([out], [model, calibrator, pairs])
    rows = list(itertools.islice(open_pairs(pairs), limit + 1))
    if not rows:
        raise InputError(f"{pairs} has a header and no pairs. Add some.")
    if len(rows) > limit:
        note(f"showing the first {limit} pairs; --limit shows more")
    texts = [(row.cells["query"], row.cells["response"]) for row in rows[:limit]]
    write_page(out, "explain.html", heat=heat_map(model, calibrator, texts, **options))


@click.command()
@click.argument("hypotheses", metavar="HYP...", nargs=-1, required=True)
@click.option("--reference", "references", multiple=True, required=True, help="May be repeated.")
@VECTORS
@click.option("--lang", help="Language code; by default guessed from the references' script.")
@click.option("--json", "as_json", is_flag=True, help="Print one object, keyed by each HYP.")
def evaluate(
    hypotheses: tuple[str, ...],
    references: tuple[str, ...],
    vectors: Path | None,
    lang: str | None,
    as_json: bool,
) -> None:
    """BLEU, embedding similarity, diversity and length of raw responses, one on each line."""
    from mlcl_plugins.dialog.evaluation.metrics import LABELS, Evaluator, shown
    from mlcl_plugins.files.reading import read_parallel

    files = read_parallel(*hypotheses, *references)
    if not files[0]:
        raise InputError(f"{hypotheses[0]} is empty. Give one response on each line.")
    evaluator = Evaluator(files[len(hypotheses) :], lang=lang)
    statistics = evaluator.statistics(files[: len(hypotheses)], vectors=vectors)
    results = {name: found.metrics() for name, found in zip(hypotheses, statistics, strict=True)}
    signature = evaluator.signature(vectors)
    if as_json:
        signed = {name: metrics | {"signature": signature} for name, metrics in results.items()}
        click.echo(json.dumps(signed, indent=2, ensure_ascii=False))
        return
    keys = [key for key in LABELS if key in results[hypotheses[0]]]
    width = max(map(len, hypotheses))
    click.echo(" " * width + "".join(f"{LABELS[key]:>12}" for key in keys))
    for name, metrics in results.items():
        click.echo(name.ljust(width) + "".join(f"{shown(key, metrics[key]):>12}" for key in keys))
    click.echo(signature)
