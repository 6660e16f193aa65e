"""What a user's program can rely on: commands, flags, registered names and the Python interface.

At a release, `python tests/surface.py > tests/released/VERSION.json` records what the manual shows.
"""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import click


def commands():
    """Each `mlcl` command line, such as "dialog score", with its click command."""
    from mlcl_plugins.cli import main

    found = {}
    for name, command in main.commands.items():
        if isinstance(command, click.Group):
            found |= {f"{name} {inner}": own for inner, own in command.commands.items()}
        else:
            found[name] = command
    return found


def options_of(command):
    options = (param for param in command.params if isinstance(param, click.Option))
    return {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}


def plugins():
    """Our registered fairseq names, as "--task NAME", with their config classes."""
    from fairseq import criterions, models, tasks

    from mlcl_plugins import _register  # noqa: F401

    registries = {
        "--task": tasks.TASK_REGISTRY,
        "--arch": models.ARCH_MODEL_REGISTRY,
        "--criterion": criterions.CRITERION_REGISTRY,
    }
    return {
        f"{flag} {name}": plugin
        for flag, registry in registries.items()
        for name, plugin in registry.items()
        if plugin.__module__.startswith("mlcl_plugins")
    }


def flags_of(plugin):
    import argparse

    parser = argparse.ArgumentParser(add_help=False)
    plugin.add_args(parser)
    return sorted(flag for action in parser._actions for flag in action.option_strings)


def _command_facts():
    for name, command in commands().items():
        arguments = [param for param in command.params if isinstance(param, click.Argument)]
        yield f"mlcl {name}"
        for place, argument in enumerate(arguments):
            yield f"mlcl {name}: argument {place}"
            for choice in getattr(argument.type, "choices", ()):
                yield f"mlcl {name}: argument {place} may be {choice}"
        for flag, option in options_of(command).items():
            yield f"mlcl {name} {flag}: {0 if option.is_flag else option.nargs} value(s)"
            if option.multiple:
                yield f"mlcl {name} {flag}: repeatable"
            for choice in getattr(option.type, "choices", ()):
                yield f"mlcl {name} {flag} {choice}"


def _plugin_facts():
    for name, plugin in plugins().items():
        yield name
        yield from (f"{name} {flag}" for flag in flags_of(plugin))
        if name.startswith("--criterion"):
            yield f"{name}: checkpoints store the class name {plugin.__name__}"


def _parameter_facts(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind = parameter.kind
        where = "by keyword" if kind == parameter.KEYWORD_ONLY else f"at {place}"
        yield f"{name}({parameter.name}) {where}"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}) is optional"


def _python_facts():
    from mlcl_plugins import api

    for name in api.__all__:
        thing = getattr(api, name)
        yield f"api.{name}"
        if dataclasses.is_dataclass(thing):
            yield from (f"api.{name}.{field.name}" for field in dataclasses.fields(thing))
        if name not in ("InputError", "ScoredForest"):  # users catch or receive these
            yield from _parameter_facts(f"api.{name}", thing)
        if inspect.isclass(thing):
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                if not method.startswith("_"):
                    yield from _parameter_facts(f"api.{name}.{method}", function)


def facts():
    return sorted({*_command_facts(), *_plugin_facts(), *_python_facts()})


def names_in(fact):
    """The words that a user would type: "mlcl dialog clean --keep: 1 value(s)" has four."""
    typed = re.split(r":| by keyword| at \d| is optional", fact)[0]
    return set(re.findall(r"[\w-]+", typed))


def documented_facts(root):
    pages = [root / "README.md", *(root / "docs").rglob("*.md")]
    manual = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    shown = set(re.findall(r"[\w-]+", manual))
    return [fact for fact in facts() if names_in(fact) <= shown]


if __name__ == "__main__":
    print(json.dumps(documented_facts(Path.cwd()), indent=0))
