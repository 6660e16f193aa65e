"""`mlcl dialog`."""

import click

from mlcl_plugins.cli.dialog.clean import clean as clean_command
from mlcl_plugins.cli.dialog.compare import ratings, reweigh, sheets
from mlcl_plugins.cli.dialog.export import export, export_weights
from mlcl_plugins.cli.dialog.train import calibrate, prepare, teach, tune_mmi, weigh, weigh_context
from mlcl_plugins.cli.dialog.use import chat, evaluate, explain, respond, score

commands = click.Group(
    "dialog",
    [
        *(prepare, calibrate, teach, weigh, weigh_context, tune_mmi),
        *(clean_command, respond, chat, score, explain, evaluate),
        *(export, export_weights),
        *(reweigh, sheets, ratings),
    ],
    help="Train and use dialogue models.",
)
