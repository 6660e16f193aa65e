"""The `mlcl` command. Commands import what they need when they run, to keep start-up quick."""

import io
import logging
import os
import sys
from typing import Any

import click

from mlcl_plugins import __version__
from mlcl_plugins.cli.clir import commands as clir_commands
from mlcl_plugins.cli.dialog import commands as dialog_commands
from mlcl_plugins.cli.errors import reporting_errors
from mlcl_plugins.cli.reading import add_reading_options
from mlcl_plugins.cli.recipes import recipe

# They take --column, so that a script can give it to every command, but their help leaves it out.
_WITHOUT_TABLES = {
    dialog_commands: {"evaluate", "respond", "reweigh", "sheets", "teach", "tune-mmi", "weigh"},
    clir_commands: {"translate"},
}
_WITH_DOCUMENTS = {"bundle", "gather", "judge", "lattices", "prepare", "queries"}  # of clir's


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with reporting_errors():
            return super().invoke(ctx)


@click.group(cls=_Group, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(__version__, prog_name="mlcl")
def main() -> None:
    """Train sequence models on what their output is for."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as the files are, whatever the locale
    logging.basicConfig(level=logging.WARNING)  # or importing fairseq turns on all chatter
    # torch's threads would spin while they wait, and starve the one that shares a busy core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


for _group, _tableless in _WITHOUT_TABLES.items():
    for _name, _command in _group.commands.items():
        add_reading_options(
            _command,
            reads_tables=_name not in _tableless,
            reads_documents=_group is clir_commands and _name in _WITH_DOCUMENTS,
        )
for _command in (dialog_commands, clir_commands, recipe):
    main.add_command(_command)
