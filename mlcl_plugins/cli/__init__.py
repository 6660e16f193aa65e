"""The `mlcl` command. Commands import what they need when they run, to keep start-up quick."""

import codecs
import io
import logging
import os
import sys
from typing import Any

import click

from mlcl_plugins import __version__
from mlcl_plugins.cli.clir import commands as clir_commands
from mlcl_plugins.cli.dialog import commands as dialog_commands
from mlcl_plugins.cli.recipes import recipe, script, stage
from mlcl_plugins.files.decoding import ENCODING_VARIABLE
from mlcl_plugins.files.errors import InputError, describe, note


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (InputError, OSError) as error:
            note(describe(error))
            sys.exit(1)


@click.group(cls=_Group, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(__version__, prog_name="mlcl")
def main() -> None:
    """Train sequence models on what their output is for."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as the files are, whatever the locale
    logging.basicConfig(level=logging.WARNING)  # or importing fairseq turns on all chatter


def _set_encoding(ctx: click.Context, _: click.Parameter, name: str | None) -> None:
    if name is None:
        return
    try:
        "".encode(name)
        os.environ[ENCODING_VARIABLE] = codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter(f"{name} is unknown. Try gb18030 or cp1252.") from None
    ctx.call_on_close(lambda: os.environ.pop(ENCODING_VARIABLE, None))


for _command in (*dialog_commands.commands.values(), *clir_commands.commands.values()):
    click.option(
        "--encoding",
        callback=_set_encoding,
        expose_value=False,
        help="Encoding of the input files that are not Unicode, such as gb18030.",
    )(_command)
for _command in (dialog_commands, clir_commands, recipe, script, stage):
    main.add_command(_command)
