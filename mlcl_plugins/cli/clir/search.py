"""The commands that use a tuned model."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlcl_plugins.cli.clir.options import (
    COUNT,
    FORMATS,
    emit,
    engine_address,
    engine_options,
    glossary_file,
    output_file,
    posterior_flag,
)
from mlcl_plugins.cli.decorators import together
from mlcl_plugins.files.errors import warn

if TYPE_CHECKING:
    from mlcl_plugins.clir.serving.answers import SearchBox
    from mlcl_plugins.clir.serving.opensearch import EngineAddress
    from mlcl_plugins.workflows.clir.search.query_source import QuerySource

_query_sources = together(
    click.option("--split", type=click.Choice(["train", "dev", "test"]), help="[default: test]"),
    click.option("--query", "typed", multiple=True, help="A query's text instead; repeatable."),
    click.option("--lang", metavar="CODE", help="The queries' language. [default: worked out]"),
    click.option("--translation", help="Your own translation of the --query."),
    click.option("--queries", type=Path, help="A table of ids and texts instead."),
    click.option(
        "--candidates",
        type=Path,
        help="Their translations. X.ids and X.source beside X.candidates name the queries too.",
    ),
    click.option("--candidates-format", type=click.Choice(FORMATS), help="[default: detected]"),
    click.option("--redecode", is_flag=True, help="Translate afresh, with the tuned weights."),
    posterior_flag,
    click.option("--max-terms", type=COUNT, help="[default: 100 for posterior queries]"),
    glossary_file,
)


def _filter(
    _context: click.Context, _: click.Parameter, given: tuple[str, ...]
) -> dict[str, list[str]]:
    from mlcl_plugins.clir.serving.texts import parse_filter

    try:
        return parse_filter(given, "=")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _query_lines(
    lines_for: "Callable[[SearchBox, QuerySource], Iterable[str]]",
    data: Path,
    checkpoint: Path | None,
    out: Path | None,
    engine: "EngineAddress | None",
    *,
    posterior: bool,
    redecode: bool,
    max_terms: int | None,
    glossary: Path | None,
    **sources: Any,
) -> Iterable[str]:
    from mlcl_plugins.clir.serving.answers import SearchBox
    from mlcl_plugins.workflows.clir.search.loading import held_still, open_models, protect_data
    from mlcl_plugins.workflows.clir.search.query_source import QuerySource

    source = QuerySource(**sources)
    named = [given for given in (source.split, source.typed, source.queries) if given]
    if len(named) > 1 or (redecode and source.candidates):
        raise click.UsageError(
            "Give one of --split, --query and --queries, and one of --redecode and --candidates."
        )
    if source.candidates_format and not source.candidates:
        raise click.UsageError("--candidates-format needs --candidates.")
    if source.translation is not None and (len(source.typed) != 1 or source.candidates):
        raise click.UsageError("--translation needs exactly one --query, and no --candidates.")
    protect_data([out], data, [checkpoint, glossary, *source.files()])
    with held_still(data, briefly=bool(source.typed)) as folder:
        opened = open_models(
            folder, checkpoint, posterior=posterior, redecode=redecode, glossary=glossary
        )
        lines = lines_for(SearchBox(opened, max_terms=max_terms, engine=engine), source)
        return list(lines) if source.typed else lines


@click.command()
@click.argument("data", metavar="BUNDLE|DATA", type=Path)
@click.option("--model", "checkpoint", type=Path, help="[default: the untuned weights]")
@_query_sources
@click.option("--depth", type=COUNT, help="Results for each query. [default: 10 to read; 1000]")
@click.option("--offset", default=0, type=click.IntRange(min=0), help="Skip the first hits.")
@click.option(
    "--filter",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_filter,
    help="Find only documents whose stored field has this value; repeatable.",
)
@click.option("--explain", is_flag=True, help="Say which translation earned what of each score.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each query.")
@engine_options
@output_file
def search(
    data: Path,
    checkpoint: Path | None,
    depth: int | None,
    offset: int,
    filter: dict[str, list[str]],
    explain: bool,
    as_json: bool,
    engine: str | None,
    index: str | None,
    field: str | None,
    out: Path | None,
    **options: Any,
) -> None:
    """Translate queries and search.

    A BUNDLE answers --query with hits to read. All else gives a TREC run, unless you ask for
    --explain or --json.
    """
    from mlcl_plugins.workflows.clir.search.search import search_lines

    hits = partial(
        search_lines, depth=depth, offset=offset, filter=filter, explain=explain, as_json=as_json
    )
    address = engine_address(engine, index, field)
    emit(_query_lines(hits, data, checkpoint, out, address, **options), out)


@click.command()
@click.argument("checkpoint", metavar="[BUNDLE|CHECKPOINT]", type=Path, required=False)
@click.option(
    "--format",
    required=True,
    type=click.Choice(["moses", "cdec", "lucene", "elasticsearch", "opensearch-mapping"]),
    help="Weights for a decoder, queries for a search engine, or the definition of its index.",
)
@output_file
@click.option("--template", type=Path, help="Moses: the moses.ini to put the weights into.")
@click.option("--sparse-out", type=Path, help="Moses: a file for the sparse weights.")
@click.option("--pair-prefix", help="Moses: what its word-pair features start with, such as WT_.")
@click.option("--data", type=Path, help="Engines: the prepared data, unless a bundle is given.")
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
    **options: Any,
) -> None:
    """Write tuned weights for a decoder, or tuned queries or an index mapping for an engine.

    With --data and no CHECKPOINT, an engine gets the untuned queries.
    """
    from mlcl_plugins.workflows.clir.search.export import (
        export_mapping,
        export_queries,
        export_weights,
    )

    if (template or sparse_out) and format != "moses":
        raise click.UsageError("--template and --sparse-out belong to --format moses.")
    if format in ("moses", "cdec"):
        if not checkpoint or checkpoint.is_dir():
            raise click.UsageError(f"--format {format} needs CHECKPOINT, such as RUN/model.pt.")
        if any([data, field, *options.values()]):
            warn(f"--format {format} writes weights, and ignores the options for queries.")
        lines = export_weights(
            checkpoint,
            format=format,
            template=template,
            sparse_out=sparse_out,
            pair_prefix=pair_prefix,
            out=out,
        )
        return emit(lines, out)
    if checkpoint and checkpoint.is_dir() and not data:
        checkpoint, data = None, checkpoint
    if not data:
        raise click.UsageError(f"--format {format} needs BUNDLE, or --data.")
    if pair_prefix:
        warn(f"--format {format} writes queries, and ignores --pair-prefix.")
    if format == "opensearch-mapping":
        lines = export_mapping(data, field=field, out=out)
    else:
        queries = partial(export_queries, format=format, field=field)
        lines = _query_lines(queries, data, checkpoint, out, None, **options)
    emit(lines, out)
