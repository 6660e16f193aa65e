"""Whole experiments. A recipe's module has `steps(settings, run)`, which yields its steps in order.

Each step has run before the next is asked for, so a recipe can look at what earlier steps made.
"""

import importlib
import os
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.extras import naming_missing_extras
from mlcl_plugins.files.guest import as_guest
from mlcl_plugins.workflows.recipes.settings import RecipeSettings
from mlcl_plugins.workflows.runner.run_folder import working_in
from mlcl_plugins.workflows.runner.runner import run_steps


def run_recipe(settings: RecipeSettings, run: Path) -> None:
    """Run the recipe that the settings are for, or go on with it. A failure raises InputError."""
    with locked(settings, run):
        run_locked(settings, run)


def locked(
    settings: RecipeSettings, run: Path, *, to_come: Collection[Path] = ()
) -> AbstractContextManager[None]:
    """Check what can be checked before RUN is made, and return its lock.

    `to_come` are the inputs that the caller will write into RUN.
    """
    if {",", ":"} & set(str(run)):
        raise InputError(
            f"{run} has a comma or a colon, where fairseq splits paths. Choose another RUN."
        )
    settings.check()
    name, inputs = f"{settings.recipe}.sh", [p for p in settings.inputs() if p not in to_come]
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"{path} is a pipe, which a rerun cannot read. Save it first.")
    return working_in(run, family=settings.family, recipe=name, inputs=inputs, pid=os.getpid())


def run_locked(settings: RecipeSettings, run: Path) -> None:
    with naming_missing_extras(), as_guest():
        recipe = importlib.import_module(f"{__name__}.{settings.recipe}")  # some load torch
        run_steps(run, recipe.steps(settings, run))
