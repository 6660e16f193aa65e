"""The settings with which 0.3.0 made the dialogue RUN in recipes/run-1.tar.xz."""

from pathlib import Path

from mlcl_plugins.workflows.recipes.settings import DialogSettings

RELEASED_DIALOG = DialogSettings(
    Path("pairs.tsv"),
    preset="tiny",
    mmi="none",
    warm_epochs=2,
    subset=8,
    max_length=30,
    train_options=("--embed-dim", "8", "--hidden-dim", "8", "--num-keywords", "4"),
)
