"""The commands that lead from a collection to data for tuning."""

import json
from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.clir.options import COUNT, candidate_files, languages, self_matches


@click.command()
@click.argument("collection", type=Path)
@click.option("--out", required=True, type=Path)
def queries(collection: Path, out: Path) -> None:
    """Write the queries of COLLECTION for a translator; a table of new queries counts as test.

    OUT/{train,dev,test}.source hold a sentence on each line, .ids the query of each, and .qrels
    the split's judgements.
    """
    from mlcl_plugins.workflows.clir.data.queries import write_queries

    write_queries(collection, out)


@click.command()
@click.argument("folder", metavar="QUERIES", type=Path)
@click.option(
    "--parallel",
    multiple=True,
    nargs=2,
    type=Path,
    metavar="SOURCE TARGET",
    help="Sentences and their translations, line for line; repeatable.",
)
@click.option(
    "--dictionary",
    "dictionaries",
    multiple=True,
    type=Path,
    help="A table, Ding, EDICT, CC-CEDICT or FreeDict; repeatable.",
)
@click.option(
    "--memory",
    "memories",
    multiple=True,
    type=Path,
    help="A TMX, XLIFF, PO or MO file, or a folder of them; repeatable.",
)
@click.option("--encoder", help="A multilingual sentence encoder's name or folder.")
@click.option("--candidates", type=Path, help="A folder of your own translator's output.")
@candidate_files
@click.option(
    "--documents",
    type=Path,
    help="The collection whose words a mixture prefers. [default: that of QUERIES]",
)
@click.option(
    "--mix/--no-mix",
    default=True,
    help="--no-mix trains a conventional translator for BLEU, on --parallel alone.",
)
@click.option("--out", required=True, type=Path)
@languages
@click.option("--width", type=COUNT, help="Translations of each word. [default: 12; --no-mix, 5]")
@click.option("--nbest", type=COUNT, help="Write Moses n-best lists of this length instead.")
def lattices(folder: Path, out: Path, **options: Any) -> None:
    """Translate the folder QUERIES into lattices, from any mix of sources.

    With no source, the default encoder serves.
    """
    from mlcl_plugins.workflows.clir.translation.lattices import write_lattices

    write_lattices(folder, out, **options)


@click.command()
@click.argument("folder", metavar="QUERIES", type=Path)
@click.option("--model", required=True, help="A Hugging Face model's name or folder.")
@click.option("--out", required=True, type=Path)
@click.option("--prefix", default="", help="Put before each sentence, as T5 needs.")
@click.option("--query-lang", help="For a multilingual model: the queries' language, such as de.")
@click.option("--doc-lang", help="The documents' language, likewise. [default: the model's, or en]")
@click.option("--nbest", default=5, type=COUNT, help="The beam, and the candidates kept.")
def translate(folder: Path, out: Path, **options: Any) -> None:
    """Translate the folder QUERIES with a pretrained sequence-to-sequence model."""
    from mlcl_plugins.workflows.clir.translation.translate import translate_queries

    translate_queries(folder, out, **options)


@click.command()
@click.argument("file", type=Path)
@candidate_files
@click.option("--json", "as_json", is_flag=True, help="A JSON object for each sentence.")
def inspect(file: Path, as_json: bool, **options: Any) -> None:
    """Show the size and the best translation of each sentence in a translator's output."""
    from mlcl_plugins.workflows.clir.translation.forests import summarise_forests

    for number, row in enumerate(summarise_forests(file, **options)):
        if as_json:
            click.echo(json.dumps(row._asdict(), ensure_ascii=False))
            continue
        if number == 0:
            click.echo("\t".join(row._fields))
        click.echo("\t".join(f"{v:.6g}" if isinstance(v, float) else str(v) for v in row))


@click.command()
@click.argument("collection", type=Path)
@click.option(
    "--candidates",
    required=True,
    type=Path,
    help="A folder with {split}.ids and {split}.candidates, and perhaps a file `weights`.",
)
@click.option("--labels", type=Path, help="From `judge`. COLLECTION then gives only documents.")
@click.option("--out", required=True, type=Path)
@languages
@click.option("--stopwords", type=Path, help="One on each line. [default: the language's]")
@click.option("--no-stopwords", is_flag=True, help="Index every word.")
@click.option("--bm25-k1", default=1.2, help="Higher lets a word's repeats count for more.")
@click.option("--bm25-b", default=0.75, help="From 0 to 1. Higher favours short documents.")
@candidate_files
@click.option("--no-pairs", is_flag=True, help="Tune only the translator's own features.")
@click.option("--no-grow", is_flag=True, help="Learn no new translations.")
@self_matches
def prepare(collection: Path, candidates: Path, out: Path, **options: Any) -> None:
    """Index COLLECTION, and store its queries' candidates as forests."""
    from mlcl_plugins.workflows.clir.data.prepare import prepare_data

    prepare_data(collection, candidates, out, **options)


@click.command()
@click.argument("file", type=Path)
@languages
def glossary(file: Path, **options: Any) -> None:
    """Check a glossary for malformed rows and contradictions, and count its rules."""
    from mlcl_plugins.workflows.clir.translation.glossary import count_rules

    click.echo(", ".join(f"{n:,} {kind}" for kind, n in count_rules(file, **options).items()))
