"""`mlcl recipe`, whose options are made from the fields of each recipe's settings."""

import dataclasses
import inspect
import math
import shlex
import sys
import typing
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import click

from mlcl_plugins.cli.clir import commands as clir_commands
from mlcl_plugins.cli.clir.options import known_language
from mlcl_plugins.cli.dialog import commands as dialog_commands
from mlcl_plugins.cli.errors import reporting_errors
from mlcl_plugins.files.errors import InputError, describe, note
from mlcl_plugins.files.options import ReadOptions
from mlcl_plugins.workflows.dialog.evaluation.systems import TRAINING_ORDER

# Each recipe's settings, and the command that describes the options which have no help there.
_RECIPES = {
    "clir": ("SearchSettings", clir_commands.commands["prepare"]),
    "clir_translator": ("TranslatorSettings", clir_commands.commands["queries"]),
    "compare": ("CompareSettings", dialog_commands.commands["prepare"]),
    "dialog": ("DialogSettings", dialog_commands.commands["prepare"]),
}
# Options of fairseq-train that the dialogue recipes work into their own schedule and rollouts.
_ABSORBED = {
    "--max-epoch": ("--warm-epochs", "--epochs"),
    "--max-sentences": ("--batch-size",),
    **{f"--{name}": (f"--{name}",) for name in ("batch-size", "pretrained", "precision")},
    **{f"--{name}": (f"--{name}",) for name in ("rollout", "rollouts")},
}
_COUNT = click.IntRange(min=1)


def _above_zero(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError("give a number above 0, such as 2 or 0.5.")
    return float(text)


def _count_or(word: str, meaning: int | None) -> Callable[[str], object]:
    return lambda text: meaning if text == word else _COUNT(text)


def _systems(text: str | Sequence[str]) -> Sequence[str]:
    names = text.split(",") if isinstance(text, str) else text
    return tuple(click.Choice(TRAINING_ORDER)(name) for name in names if name not in ("", "none"))


_BY_TYPE: dict[object, dict[str, Any]] = {
    bool: {"is_flag": True},
    int: {"type": _COUNT, "metavar": "N"},
    float: {"type": _above_zero, "metavar": "E"},
    str: {"metavar": "NAME"},
    Path: {"type": Path},
    tuple[Path, Path]: {"type": Path, "nargs": 2, "metavar": "SOURCE TARGET"},
    Sequence[str]: {"type": _systems, "metavar": "A,B,...", "show_default": False},
}
_BY_NAME: dict[str, dict[str, Any]] = {
    "seed": {"type": click.IntRange(0, 2**31)},
    "samples": {"type": click.IntRange(min=0)},
    "words": {"type": _count_or("-1", -1)},
    "encoder": {"type": str, "multiple": True, "metavar": "NAME"},
    "subset": {"type": _count_or("all", None), "metavar": "N|all"},
}


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("name", type=click.Choice(list(_RECIPES)))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def recipe(name: str, arguments: tuple[str, ...]) -> None:
    """Run a recipe. `mlcl recipe NAME --help` describes it."""
    from mlcl_plugins.workflows.recipes import locked
    from mlcl_plugins.workflows.runner.processes import supervise

    try:
        settings, run = parse(name, arguments)
        lock = locked(settings, run)
    except click.UsageError as error:
        note(f"error: {error.format_message()} See --help.")
        sys.exit(2)
    except InputError as error:
        note(describe(error))
        sys.exit(2)
    sys.exit(supervise(partial(_work, settings, run), holding=lock))


def _work(settings: Any, run: Path) -> None:
    from mlcl_plugins.workflows.recipes import run_locked

    with reporting_errors():
        run_locked(settings, run)
    if settings.recipe == "dialog":
        click.echo("\n" + (run / "summary.txt").read_text(encoding="utf-8"), nl=False)
    if settings.recipe == "clir":
        click.echo(f"To search it: mlcl clir serve {shlex.quote(str(run / 'bundle'))}")
    if settings.family == "dialog":
        click.echo(f"The report is {run / 'report.html'}")


def parse(name: str, arguments: Sequence[str]) -> tuple[Any, Path]:
    """The recipe's settings, and RUN."""
    from mlcl_plugins.workflows.recipes import settings

    kind = getattr(settings, _RECIPES[name][0])
    end = arguments.index("--") if "--" in arguments else len(arguments)
    own, for_fairseq = list(arguments[:end]), list(arguments[end + 1 :])
    if kind.family == "dialog":
        for_fairseq = _absorb(for_fairseq, into=own)
    command = click.Command(
        name,
        params=list(_parameters(kind, _RECIPES[name][1])),
        help=inspect.getdoc(kind),
        epilog="What follows `--` goes to fairseq-train.",
        context_settings={
            "help_option_names": ["-h", "--help"],
            "show_default": True,
            "max_content_width": 100,
        },
    )
    values = command.make_context(f"mlcl recipe {name}", own).params
    run, skip_bad = values.pop("run"), values.pop("skip_bad_files", False)
    reading = ReadOptions(values.pop("encoding"), values.pop("column"), skip_bad)
    return kind(**values, reading=reading, train_options=tuple(for_fairseq)), run


def _absorb(words: list[str], *, into: list[str]) -> list[str]:
    """Move the recipe's own options out of those for fairseq-train, and return the rest."""
    rest = []
    parts = (part for w in words for part in (w.split("=", 1) if w[:2] == "--" else [w]))
    for word in parts:
        if word in _ABSORBED:
            value = next(parts, "")
            into += [f"{flag}={value}" for flag in _ABSORBED[word]]
        else:
            rest.append(word)
    return rest


def _parameters(kind: Any, describing: click.Command) -> Iterator[click.Parameter]:
    fields = dataclasses.fields(kind)
    for name in (*(field.name for field in fields if not field.kw_only), "run"):
        yield click.Argument([name], type=Path)
    yield from (_option(field) for field in fields if field.metadata)
    names = {field.name for field in fields if field.kw_only and not field.metadata}
    names |= {"encoding", "column", "skip_bad_files"}
    yield from (option for option in describing.params if option.name in names)


def _option(field: dataclasses.Field) -> click.Option:
    kind: Any = field.type
    flag, more = f"--{field.name.replace('_', '-')}", dict(field.metadata)
    if kind == bool | None:
        flag += f"/--no-{flag[2:]}"
    if kind not in _BY_TYPE and typing.get_origin(kind) is not Literal:  # optional, or repeatable
        more["multiple"] = typing.get_origin(kind) is Sequence
        kind = typing.get_args(kind)[0]
    more |= _BY_TYPE.get(kind) or {"type": click.Choice(typing.get_args(kind))}
    is_required = field.default is dataclasses.MISSING
    more |= {"required": True} if is_required else {"default": field.default}
    if field.name == "query_lang" and not is_required:
        more |= {"type": lambda code: known_language(flag, code), "multiple": True}
        more["metavar"] = "CODE"
    return click.Option([flag], **more | _BY_NAME.get(field.name, {}))
