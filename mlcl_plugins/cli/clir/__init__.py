"""`mlcl clir`."""

import click

from mlcl_plugins.cli.clir import data, evaluate, search


@click.group("clir")
def commands() -> None:
    """Tune query translation for cross-language retrieval."""


for _command in (*data.COMMANDS, *search.COMMANDS, *evaluate.COMMANDS):
    commands.add_command(_command)
