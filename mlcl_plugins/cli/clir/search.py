"""The commands that use a tuned model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlcl_plugins.cli.clir.options import COUNT, FORMATS, emit, glossary_file, output_file, together
from mlcl_plugins.files.errors import warn

if TYPE_CHECKING:
    from mlcl_plugins.workflows.clir.query_source import QuerySource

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
    glossary_file,
)


def _query_source(options: dict[str, Any]) -> "QuerySource":
    from mlcl_plugins.workflows.clir.query_source import QuerySource

    source = QuerySource(**options)
    named = [given for given in (source.split, source.typed, source.queries) if given]
    if len(named) > 1 or (source.redecode and source.candidates):
        raise click.UsageError(
            "Give one of --split, --query and --queries, and one of --redecode and --candidates."
        )
    if source.candidates_format and not source.candidates:
        raise click.UsageError("--candidates-format needs --candidates.")
    return source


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
    glossary: Path | None,
    depth: int,
    out: Path | None,
    **sources: Any,
) -> None:
    """Translate queries, search the index in DATA, and write a TREC run."""
    from mlcl_plugins.workflows.clir.search import search_queries

    source = _query_source(sources)
    lines = search_queries(
        data,
        checkpoint,
        source,
        posterior=posterior,
        max_terms=max_terms,
        glossary=glossary,
        depth=depth,
        out=out,
    )
    emit(lines, out)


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
@click.option("--pair-prefix", help="Moses: what its word-pair features start with, such as WT_.")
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
    glossary: Path | None,
    **sources: Any,
) -> None:
    """Write tuned weights for a decoder, or tuned queries for a search engine.

    Without CHECKPOINT, an engine gets the untuned queries.
    """
    from mlcl_plugins.workflows.clir.export import export_queries, export_weights

    if (template or sparse_out) and format != "moses":
        raise click.UsageError("--template and --sparse-out belong to --format moses.")
    if format in ("moses", "cdec"):
        if not checkpoint:
            raise click.UsageError(f"--format {format} needs CHECKPOINT.")
        if any([data, field, posterior, max_terms, glossary, *sources.values()]):
            warn(f"--format {format} writes weights, and ignores the options for queries.")
        lines = export_weights(
            checkpoint,
            format=format,
            template=template,
            sparse_out=sparse_out,
            pair_prefix=pair_prefix,
            out=out,
        )
    else:
        if not data:
            raise click.UsageError(f"--format {format} needs --data.")
        if pair_prefix:
            warn(f"--format {format} writes queries, and ignores --pair-prefix.")
        lines = export_queries(
            data,
            checkpoint,
            _query_source(sources),
            format=format,
            field=field,
            posterior=posterior,
            max_terms=max_terms,
            glossary=glossary,
            out=out,
        )
    emit(lines, out)


COMMANDS = (search, export)
