"""`mlcl clir`."""

import click

from mlcl_plugins.cli import _clir_data, _clir_search


@click.group()
def clir() -> None:
    """Tune query translation for cross-language retrieval."""


for _command in (*_clir_data.COMMANDS, *_clir_search.COMMANDS):
    clir.add_command(_command)
