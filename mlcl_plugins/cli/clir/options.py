"""Options that several retrieval commands share."""

import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mlcl_plugins.cli.decorators import together
from mlcl_plugins.files.errors import warn
from mlcl_plugins.files.writing import write_lines

if TYPE_CHECKING:
    from mlcl_plugins.clir.serving.opensearch import EngineAddress

FORMATS = ("nbest", "fairseq", "sockeye", "plf", "moses-hypergraph", "cdec-json", "jsonl", "plain")
COUNT = click.IntRange(min=1)


def known_language(flag: str, code: str) -> str:
    from mlcl_plugins.text.analyser import Analyser

    if not Analyser(code).is_known:
        warn(f"{flag} {code} has no stemmer, so words stay whole. Check the code.")
    return code


def _language(_: click.Context, option: click.Parameter, code: str) -> str:
    return known_language(option.opts[0], code)


languages = together(
    click.option(
        "--query-lang",
        default="und",
        callback=_language,
        help="The queries' language code, such as de.",
    ),
    click.option(
        "--doc-lang", default="en", callback=_language, help="The documents' language code."
    ),
    click.option("--pretokenized", is_flag=True, help="Split on blanks, and change nothing."),
)
candidate_files = together(
    click.option("--weights", multiple=True, type=Path, help="The decoder's weights; repeatable."),
    click.option("--format", type=click.Choice(FORMATS), help="[default: detected]"),
    click.option(
        "--plf-scores",
        "plf_probabilities",
        type=click.Choice(["log", "probability"]),
        default="log",
        callback=lambda _context, _option, kind: kind == "probability",
        help="What a lattice's arc scores are. Moses reads probabilities.",
    ),
)
glossary_file = click.option(
    "--glossary", type=Path, help="A table of source, target and rule: pin, ban or keep."
)
posterior_flag = click.option(
    "--posterior",
    is_flag=True,
    help="Search with all translations, by their likelihood, as a listwise model does anyway.",
)
output_file = click.option("--out", type=Path, help="[default: standard output]")
self_matches = click.option(
    "--drop-self-matches", is_flag=True, help="Ignore a document with its query's id, as BEIR does."
)
engine_options = together(
    click.option("--engine", metavar="URL", help="Search this OpenSearch server instead."),
    click.option("--index", help="The engine's index."),
    click.option("--field", help="The index's field with the text. [default: text]"),
)


def engine_address(url: str | None, index: str | None, field: str | None) -> "EngineAddress | None":
    from mlcl_plugins.clir.serving.opensearch import EngineAddress

    if not (url or index or field):
        return None
    if not (url and index):
        raise click.UsageError("To search an engine, give both --engine and --index.")
    logging.getLogger("opensearch").setLevel(logging.CRITICAL)  # we report its faults ourselves
    return EngineAddress(url, index, field or "text")


def emit(lines: Iterable[str], out: Path | None) -> None:
    if out:
        write_lines(out, lines)
        return
    sys.stdout.writelines(line + "\n" for line in lines)
    sys.stdout.flush()
