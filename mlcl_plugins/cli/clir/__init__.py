"""`mlcl clir`."""

import click

from mlcl_plugins.cli.clir import data, evaluate, labels, production, search

commands = click.Group(
    "clir",
    [
        *(data.queries, data.glossary, data.lattices, data.translate, data.inspect, data.prepare),
        *(labels.gather, labels.judge),
        *(search.search, search.export, production.bundle, production.serve),
        *(evaluate.evaluate, evaluate.fuse, evaluate.report),
    ],
    help="Tune query translation for cross-language retrieval.",
)
