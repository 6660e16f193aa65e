"""The commands that use a tuned model, and those that judge runs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlcl_plugins.cli.clir.options import COUNT, FORMATS, emit, output_file, self_matches, together
from mlcl_plugins.files.errors import InputError, note, warn
from mlcl_plugins.files.writing import (
    RUN_KIND,
    claim_folder,
    kind_of,
    protect_inputs,
    require_own_folder,
    write_lines,
)

if TYPE_CHECKING:
    from mlcl_plugins.clir.tuning.model import Model
    from mlcl_plugins.clir.tuning.searcher import NamedQueries, Searcher

_REPORT_KIND = "retrieval reports"

_query_sources = together(
    click.option("--split", type=click.Choice(["train", "dev", "test"]), help="[default: test]"),
    click.option("--query", "typed", multiple=True, help="A query's text instead; repeatable."),
    click.option("--queries", type=Path, help="A table of ids and texts instead."),
    click.option(
        "--candidates",
        type=Path,
        help="Their translations. X.ids and X.source beside X.candidates name the queries too.",
    ),
    click.option("--candidates-format", type=click.Choice(FORMATS), help="[default: detected]"),
    click.option("--redecode", is_flag=True, help="Translate the split again, with new weights."),
    click.option("--posterior", is_flag=True, help="Use expected counts, whatever the model."),
    click.option("--max-terms", type=COUNT, help="[default: 100 for posterior queries]"),
)


def _weighted_queries(
    searcher: "Searcher",
    *,
    split: str | None,
    typed: tuple[str, ...],
    queries: Path | None,
    candidates: Path | None,
    candidates_format: str | None,
    redecode: bool,
) -> "NamedQueries":
    from mlcl_plugins.clir.candidates.reading import beside
    from mlcl_plugins.clir.search.collection import as_sentences, read_queries, read_sentences

    if sum(map(bool, (split, typed, queries))) > 1 or (redecode and candidates):
        raise click.UsageError(
            "Give one of --split, --query and --queries, and one of --redecode and --candidates."
        )
    if candidates_format and not candidates:
        raise click.UsageError("--candidates-format needs --candidates.")
    data, origin = searcher.data, "the list of sentences"
    if typed or queries:
        texts = read_queries(queries) if queries else {str(n): t for n, t in enumerate(typed, 1)}
        ids, sentences = as_sentences(texts)
    elif candidates and not split and beside(candidates, ".ids").exists():
        origin = str(beside(candidates, ".ids"))
        ids, sentences = read_sentences(Path(origin), beside(candidates, ".source"))
    else:
        name = split or ("test" if "test" in data.sizes else "dev")
        if candidates and not split:
            note(f"{beside(candidates, '.ids')} is absent, so these count as the {name} split's.")
        stored = data.split(name)
        if not candidates and not redecode:
            return searcher.rescore(stored)
        if redecode and not data.has_translator:
            raise InputError(
                f"{data.folder} has no embedded translator. Export the weights to your decoder, "
                "and give its new output with --candidates."
            )
        ids, sentences = stored.by_sentence()
    if candidates:
        return searcher.from_file(
            ids, sentences, candidates, format=candidates_format, origin=origin
        )
    return searcher.redecode(ids, sentences)


@click.command()
@click.argument("data", type=Path)
@click.option("--model", "checkpoint", type=Path, help="[default: the untuned weights]")
@_query_sources
@click.option("--depth", default=1000, type=COUNT, help="Results for each query.")
@output_file
def search(
    data: Path,
    checkpoint: Path | None,
    posterior: bool,
    max_terms: int | None,
    depth: int,
    out: Path | None,
    **sources: Any,
) -> None:
    """Translate queries, search the index in DATA, and write a TREC run."""
    from mlcl_plugins.clir.search.runs import run_lines
    from mlcl_plugins.workflows.clir.search import open_searcher

    _protect([out], [checkpoint, *_files_of(sources)], data)
    searcher = open_searcher(data, checkpoint, posterior=posterior, max_terms=max_terms)
    queries = _weighted_queries(searcher, **sources)
    if sources["typed"]:
        queries = _announced(queries, searcher)
    emit(run_lines(searcher.results(queries, depth, real_ids=not sources["typed"])), out)


def _announced(queries: "NamedQueries", searcher: "Searcher") -> "NamedQueries":
    from mlcl_plugins.clir.search.engines import lucene_query, surface_words

    for key, query in queries:
        words = surface_words(query, searcher.data.index)
        shown = lucene_query(words[:12], None) + " ..." * (len(words) > 12)
        note(f"query {key}: {shown or 'none of its terms is in the index'}")
        yield key, query


@click.command()
@click.argument("checkpoint", type=Path, required=False)
@click.option(
    "--format",
    required=True,
    type=click.Choice(["moses", "cdec", "lucene", "elasticsearch"]),
    help="Weights for a decoder, or queries for a search engine.",
)
@output_file
@click.option("--template", type=Path, help="Moses: the moses.ini to put the weights into.")
@click.option("--sparse-out", type=Path, help="Moses: a file for the sparse weights.")
@click.option("--pair-prefix", help="Decoders: the name of their word-pair feature, such as WT_.")
@click.option("--data", type=Path, help="Engines: the prepared data.")
@click.option("--field", help="Engines: the field to search. [default: Lucene's own, or `text`]")
@_query_sources
def export(
    checkpoint: Path | None,
    format: str,
    out: Path | None,
    template: Path | None,
    sparse_out: Path | None,
    pair_prefix: str | None,
    data: Path | None,
    field: str | None,
    posterior: bool,
    max_terms: int | None,
    **sources: Any,
) -> None:
    """Write tuned weights for a decoder, or tuned queries for a search engine.

    Without CHECKPOINT, an engine gets the untuned queries.
    """
    from mlcl_plugins.clir.search.engines import elasticsearch_query, lucene_query, surface_words
    from mlcl_plugins.workflows.clir.search import load_model, open_searcher

    inputs = [checkpoint, template, *_files_of(sources)]
    _protect([out, sparse_out], inputs, data)
    if (template or sparse_out) and format != "moses":
        raise click.UsageError("--template and --sparse-out belong to --format moses.")
    if format in ("moses", "cdec"):
        if not checkpoint:
            raise click.UsageError(f"--format {format} needs CHECKPOINT.")
        if any([data, field, posterior, max_terms, *sources.values()]):
            warn(f"--format {format} writes weights, and ignores the options for queries.")
        emit(_weight_lines(load_model(checkpoint), format, template, sparse_out, pair_prefix), out)
        return
    if not data:
        raise click.UsageError(f"--format {format} needs --data.")
    if pair_prefix:
        warn(f"--format {format} writes queries, and ignores --pair-prefix.")
    searcher = open_searcher(data, checkpoint, posterior=posterior, max_terms=max_terms)

    def lines() -> Iterator[str]:
        for key, query in _weighted_queries(searcher, **sources):
            words = surface_words(query, searcher.data.index)
            if format == "lucene":
                yield f"{key}\t{lucene_query(words, field)}"
            else:
                yield elasticsearch_query(key, words, field or "text")

    emit(lines(), out)


def _weight_lines(
    model: "Model", format: str, template: Path | None, sparse_out: Path | None, prefix: str | None
) -> list[str]:
    from mlcl_plugins.clir.candidates.weights import cdec_lines, moses_lines

    weights = model.decoder_weights(prefix)
    if model.posterior:
        warn("these weights were tuned for posterior queries; a decoder's 1-best may not gain.")
    if format == "cdec":
        return cdec_lines(weights.values)
    lines, sparse = moses_lines(weights, template, sparse_apart=bool(sparse_out))
    if sparse_out:
        write_lines(sparse_out, cdec_lines(sparse))
    return lines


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
    from mlcl_plugins.workflows.clir.search import evaluate_runs

    results = evaluate_runs(qrels, runs, measures=measures, drop_self_matches=drop_self_matches)
    emit([json.dumps(results, indent=2, ensure_ascii=False)] if as_json else _table(results), None)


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
    from mlcl_plugins.clir.search import runs as _runs
    from mlcl_plugins.clir.search.collection import read_qrels

    if not 2 <= len(dict(pairs)) == len(pairs) <= _runs.MAX_FUSED_RUNS:
        raise click.UsageError(f"Give --run for 2 to {_runs.MAX_FUSED_RUNS} different systems.")
    protect_inputs([out], [qrels, *(path for pair in pairs for path in pair)])
    dev = {path: _runs.read_run(path) for path, _ in pairs}
    weights, best = _runs.choose_fusion_weights(read_qrels(qrels), dev)
    note(f"The weights {', '.join(map(str, weights))} give a dev MAP of {best:.4f}.")
    fused = _runs.fuse([_runs.read_run(path) for _, path in pairs], weights)
    emit(_runs.run_lines((query, found.items()) for query, found in fused.items()), out)


@click.command()
@click.argument("data", type=Path)
@click.argument("checkpoints", nargs=-1, required=True, type=Path)
@click.option("--out", required=True, type=Path, help="A folder for the runs and the report.")
def report(data: Path, checkpoints: tuple[Path, ...], out: Path) -> None:
    """Choose among checkpoints and the untuned weights on dev, and report on test."""
    from mlcl_plugins.clir.tuning.data import PreparedData
    from mlcl_plugins.workflows.clir.comparison import BASELINE, ORACLE, POSTERIOR, Comparison
    from mlcl_plugins.workflows.clir.report import OUTPUTS, write_report
    from mlcl_plugins.workflows.clir.search import load_model

    _protect([out / name for name in OUTPUTS], list(checkpoints), data)
    kind = RUN_KIND if kind_of(out) == RUN_KIND else _REPORT_KIND
    require_own_folder(out, kind=kind)
    names = [p.parent.name if p.name == "checkpoint_best.pt" else p.stem for p in checkpoints]
    if len({*names, BASELINE, POSTERIOR, ORACLE, ""}) < len(names) + 4:
        names = [str(path.absolute()) for path in checkpoints]
    named = dict(zip(names, map(str, checkpoints), strict=True))
    comparison = Comparison(PreparedData(data), named, load_model)
    claim_folder(out, kind=kind)
    metrics = write_report(comparison, out)
    split = metrics["measured_on"]
    rows = {n: {"dev map": r["dev"]["map"]} | r[split] for n, r in metrics["systems"].items()}
    emit([*_table(rows), f"Chosen on dev: {metrics['chosen']}. See {out / 'report.html'}."], None)


def _files_of(sources: dict[str, Any]) -> list[Path | None]:
    from mlcl_plugins.clir.candidates.reading import beside

    candidates = sources["candidates"]
    named = [beside(candidates, suffix) for suffix in (".ids", ".source") if candidates]
    return [sources["queries"], candidates, *filter(Path.exists, named)]


def _protect(outputs: list[Path | None], inputs: list[Path | None], data: Path | None) -> None:
    protect_inputs(outputs, [*inputs, *(data.rglob("*") if data else ())])


def _table(rows: dict[str, dict[str, float]]) -> list[str]:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    width = max(map(len, rows))

    def line(name: str, cells: list[str]) -> str:
        padded = (cell.rjust(max(len(c), 6)) for c, cell in zip(columns, cells, strict=True))
        return "  ".join([name.ljust(width), *padded]).rstrip()

    def spell(value: float | None) -> str:
        return f"{value:.4f}" if isinstance(value, float) else str(value or "")

    return [
        line("", columns),
        *(line(n, [spell(r.get(c)) for c in columns]) for n, r in rows.items()),
    ]


COMMANDS = (search, export, evaluate, fuse, report)
