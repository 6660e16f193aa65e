"""`mlcl clir`."""

import click

from mlcl_plugins.cli.clir import data, evaluate, labels, production, search


@click.group("clir")
def commands() -> None:
    """Tune query translation for cross-language retrieval."""


for _module in (data, labels, search, production, evaluate):
    for _command in _module.COMMANDS:
        commands.add_command(_command)
