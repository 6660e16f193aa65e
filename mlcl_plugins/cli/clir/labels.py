"""The commands that stand in for judgements."""

from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.clir.options import COUNT, candidate_files, languages, self_matches


@click.command()
@click.argument("collection", type=Path)
@click.option("--log", type=Path, help="Unjudged queries: one on each line, or a table.")
@click.option("--clicks", type=Path, help="A table of query, document, clicks and position.")
@click.option("--out", required=True, type=Path)
def gather(collection: Path, out: Path, **options: Any) -> None:
    """Write judged, clicked and logged queries for a translator, as `queries` does.

    COLLECTION is a folder, or a table of documents. If it has no judgements, its queries are a log.
    """
    from mlcl_plugins.workflows.clir.data.queries import gather_queries

    gather_queries(collection, out, **options)


@click.command()
@click.argument("folder", metavar="QUERIES", type=Path)
@click.option("--candidates", required=True, type=Path, help="The translations of QUERIES.")
@click.option("--out", required=True, type=Path, help="A folder for `prepare --labels`.")
@click.option("--documents", type=Path, help="A collection. [default: that of QUERIES]")
@click.option("--teacher", help="A multilingual sentence encoder. [default: as in `lattices`]")
@click.option("--retrieved", type=COUNT, help="Encode only each query's N best documents by BM25.")
@click.option("--passages", "max_passages", default=8, type=COUNT, help="Read of a document.")
@click.option("--vectors", type=Path, help="Where vectors are kept. [default: vectors, beside OUT]")
@languages
@candidate_files
@self_matches
def judge(folder: Path, candidates: Path, out: Path, query_lang: str, **options: Any) -> None:
    """Have a dense retriever judge the unjudged queries that `gather` wrote to QUERIES.

    If there are none to tune on, make some from the documents. After a kill, run it again.
    """
    from mlcl_plugins.workflows.clir.data.judge import judge_queries

    judge_queries(folder, candidates, out, **options)
