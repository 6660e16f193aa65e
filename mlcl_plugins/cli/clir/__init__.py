"""`mlcl clir`."""

import click

from mlcl_plugins.cli.clir import data, evaluate, labels, search


@click.group("clir")
def commands() -> None:
    """Tune query translation for cross-language retrieval."""


for _command in (*data.COMMANDS, *labels.COMMANDS, *search.COMMANDS, *evaluate.COMMANDS):
    commands.add_command(_command)
