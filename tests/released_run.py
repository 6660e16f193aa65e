"""The settings with which 0.3.0 made the dialogue RUN in recipes/run-1.tar.xz."""

import shutil
from dataclasses import replace
from pathlib import Path

from mlcl_plugins.workflows.recipes.presets import PRESETS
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


def enter_released_runs(folder, monkeypatch):
    """Unpack the archive into `folder`, work there, and shrink the calibrator to the stored one."""
    monkeypatch.chdir(folder)
    shutil.unpack_archive(Path(__file__).parent / "recipes/run-1.tar.xz", filter="data")
    smaller = replace(PRESETS["tiny"], calibrator_dim=8, calibrator_filters=2)
    monkeypatch.setitem(PRESETS, "tiny", smaller)
