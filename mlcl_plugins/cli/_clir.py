"""`mlcl clir`."""

import click


@click.group()
def clir() -> None:
    """Tune query translation for cross-language retrieval."""
