"""`mlcl dialog`."""

import click

from mlcl_plugins.cli._dialog_compare import compare, ratings, report, reweigh, sheets
from mlcl_plugins.cli._dialog_train import prepare, teach, tune_mmi, weigh
from mlcl_plugins.cli._dialog_use import evaluate, explain, filter_pairs, respond, score

dialog = click.Group(
    "dialog",
    [
        *(prepare, teach, weigh, tune_mmi),
        *(respond, score, filter_pairs, explain, evaluate),
        *(reweigh, sheets, ratings, report, compare),
    ],
    help="Train and use dialogue models.",
)
