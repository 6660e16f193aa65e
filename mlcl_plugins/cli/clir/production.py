"""The commands that take a tuned model into production."""

from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.clir.options import (
    COUNT,
    engine_address,
    engine_options,
    glossary_file,
    posterior_flag,
)


@click.command()
@click.argument("source", metavar="RUN", type=Path)
@click.option("--out", type=Path, required=True, help="The folder to write.")
@click.option("--documents", type=Path, help="Index these anew, and keep their titles and text.")
@click.option("--no-index", is_flag=True, help="Leave the documents to a search engine.")
@click.option("--model", "checkpoint", type=Path, help="[default: the setting that won]")
@posterior_flag
@glossary_file
def bundle(**options: Any) -> None:
    """Gather all that searching needs into one folder, which can be moved.

    RUN may also be another bundle, or prepared data with --model.
    """
    from mlcl_plugins.workflows.clir.search.bundle import write_bundle

    write_bundle(**options)


@click.command()
@click.argument("bundle", type=Path)
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="0 takes a free one.")
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    help="A further name by which clients may call the service; repeatable.",
)
@click.option("--feedback", type=Path, help="Let users mark good hits, into this table.")
@click.option("--max-terms", type=COUNT, help="[default: 100 for posterior queries]")
@glossary_file
@engine_options
def serve(engine: str | None, index: str | None, field: str | None, **options: Any) -> None:
    """Answer searches over HTTP, with a search page at /."""
    from mlcl_plugins.workflows.clir.service import serve_bundle

    serve_bundle(engine=engine_address(engine, index, field), **options)
