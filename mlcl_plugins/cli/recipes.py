"""`mlcl recipe`, and the hidden `mlcl stage` that the recipes are built from."""

import os
import sys
from pathlib import Path
from typing import Any

import click


def _recipes() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parent / "recipes"
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.sh"))}


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("name", type=click.Choice(list(_recipes())))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def recipe(name: str, arguments: tuple[str, ...]) -> None:
    """Run a recipe. `mlcl recipe NAME --help` describes it."""
    # The recipe must call this environment's commands, even if it was never activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.execvpe("bash", ["bash", str(_recipes()[name]), *arguments], os.environ | {"PATH": path})


@click.command(hidden=True)
@click.argument("run", type=Path)
@click.argument("name")
@click.argument("command", nargs=-1, required=True)
@click.option("--family", help="Recipes of different families may not share a RUN.")
@click.option("--after", multiple=True, help="An earlier stage whose result this one uses.")
@click.option("--reads", multiple=True, type=Path, help="A user's file or folder that it reads.")
@click.option("--makes", multiple=True, help="What it writes, relative to RUN; cleared if stale.")
@click.option("--stdout", help="Keep standard output in this file, relative to RUN.")
@click.option("--afresh", is_flag=True, help="The command cannot resume, so clear what it left.")
def stage(run: Path, name: str, command: tuple[str, ...], **options: Any) -> None:
    """Run COMMAND, unless it has already finished with the same arguments and inputs."""
    from mlcl_plugins.workflows.stages.stage import Stage

    sys.exit(Stage(run, name, command, **options).go())
