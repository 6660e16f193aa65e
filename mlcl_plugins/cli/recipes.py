"""`mlcl recipe`, and the hidden `mlcl stage` and `mlcl script` that the recipes are built from."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from mlcl_plugins.files.errors import InputError, note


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
@click.option("--makes", multiple=True, help="What it writes in RUN, perhaps with a *.")
@click.option("--stdout", help="Keep standard output in this file, relative to RUN.")
@click.option("--afresh", is_flag=True, help="The command cannot resume, so clear what it left.")
def stage(run: Path, name: str, command: tuple[str, ...], **options: Any) -> None:
    """Run COMMAND, unless it has already finished with the same arguments and inputs."""
    from mlcl_plugins.workflows.stages.stage import Stage

    sys.exit(Stage(run, name, command, **options).go())


@click.group(hidden=True)
def script() -> None:
    """What a recipe's script leaves to Python."""


@script.command(context_settings={"allow_interspersed_args": False})
@click.argument("name")
@click.argument("bash")
@click.argument("path")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def begin(name: str, bash: str, path: str, arguments: tuple[str, ...]) -> None:
    """Check the options of the recipe NAME, and run the script at PATH with them."""
    from mlcl_plugins.cli.recipe_options import RECIPES
    from mlcl_plugins.workflows.stages.script import run_script

    try:
        variables = RECIPES[name].variables(Path(path), arguments)
    except click.UsageError as error:
        note(f"error: {error.format_message()} See --help.")
        sys.exit(2)
    except InputError as error:
        note(f"error: {error}")
        sys.exit(2)
    sys.exit(run_script(bash, path, variables))


@script.command("keep-report")
@click.argument("run", type=Path)
@click.argument("name")
def keep_report(run: Path, name: str) -> None:
    """Keep a report that the recipe NAME is about to replace, if another recipe wrote it."""
    from mlcl_plugins.workflows.stages.run_folder import keep_other_report

    keep_other_report(run, name)


@script.command()
@click.argument("data", type=Path)
@click.argument("plan")
def schedule(data: Path, plan: str) -> None:
    """Print, for bash, the options of fairseq-train that carry out PLAN on DATA."""
    from mlcl_plugins.workflows.stages.schedule import Schedule
    from mlcl_plugins.workflows.stages.script import as_shell

    click.echo(as_shell({"schedule": Schedule.parse(plan).train_options(data)}))
