"""`mlcl dialog`."""

import click


@click.group()
def dialog() -> None:
    """Train and use dialogue models."""
