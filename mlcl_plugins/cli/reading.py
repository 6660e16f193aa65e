"""--encoding and --column, which every command takes, and --skip-bad for documents."""

import codecs
from typing import Any

import click

from mlcl_plugins.files.options import Choice, ReadOptions, reading_with
from mlcl_plugins.files.tables.columns import warn_of_unused_columns


def add_reading_options(
    command: click.Command, *, reads_tables: bool, reads_documents: bool
) -> None:
    """Give the command the options, and run it under them."""
    click.option(
        "--encoding",
        callback=_known_encoding,
        help="Encoding of the input files that are not Unicode, such as gb18030.",
    )(command)
    click.option(
        "--column",
        metavar="NAME=THEIRS",
        multiple=True,
        callback=_choices,
        hidden=not reads_tables,
        help="Read the column THEIRS (a name, or a number without a header) as NAME. Repeatable.",
    )(command)
    if reads_documents:
        click.option(
            "--skip-bad",
            "skip_bad_files",
            is_flag=True,
            help="Pass over the files in a folder of documents that cannot be read.",
        )(command)
    run = command.callback
    assert run

    def run_reading(*, encoding: str | None, column: tuple[Choice, ...], **options: Any) -> None:
        skip_bad = options.pop("skip_bad_files", False)
        with reading_with(ReadOptions(encoding, column, skip_bad)) as reading:
            run(**options)
        warn_of_unused_columns(reading)

    command.callback = run_reading


def _known_encoding(_context: click.Context, _: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    try:
        "".encode(name)  # a codec such as base64 is no encoding of text
    except LookupError:
        raise click.BadParameter(f"{name} is unknown. Try gb18030 or cp1252.") from None
    return codecs.lookup(name).name


def _choices(
    _context: click.Context, _: click.Parameter, given: tuple[str, ...]
) -> tuple[Choice, ...]:
    choices = []
    for text in given:
        name, _equals, theirs = (part.strip() for part in text.partition("="))
        if not name or not theirs:
            raise click.BadParameter(f"{text} is not NAME=THEIRS, such as query=question.")
        choices.append((name, theirs))
    return tuple(choices)
