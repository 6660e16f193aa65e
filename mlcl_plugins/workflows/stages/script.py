"""What a recipe's script is given: its options, and the shell variables worked out from them."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.workflows.stages.fingerprint import require_input
from mlcl_plugins.workflows.stages.processes import supervise
from mlcl_plugins.workflows.stages.run_folder import working_in

Variables = dict[str, object]


@dataclass(frozen=True)
class Handed:
    """An option for one of the recipe's commands, as the user typed it."""

    flag: str
    values: tuple[str, ...]
    names_files: bool


class Options(SimpleNamespace):
    """The recipe's own options by name; each becomes a shell variable too."""

    handed: list[Handed]  # in the user's order, which the fingerprint keeps
    train_options: list[str]  # what follows `--`

    def words_of(self, *flags: str) -> list[str]:
        """These handed options, as words of a command."""
        return [word for o in self.handed if o.flag in flags for word in (o.flag, *o.values)]

    def words_except(self, *flags: str) -> list[str]:
        return self.words_of(*(o.flag for o in self.handed if o.flag not in flags))


def reads(paths: Sequence[str | Path | None]) -> list[str]:
    """The options that make these files inputs of a stage."""
    given = [str(path) for path in paths if path]
    for path in given:
        require_input(Path(path))  # before RUN is made
    return [word for path in given for word in ("--reads", path)]


def common_variables(options: Options) -> Variables:
    if {",", ":"} & set(options.run):
        raise InputError(
            f"{options.run} has a comma or a colon, where fairseq splits paths. Choose another RUN."
        )
    own = {name: value for name, value in vars(options).items() if name != "handed"}
    run = options.run.removesuffix("/")
    return own | {"run": run, "data": f"{run}/data", "fairseq_train": _trainer(options.workers)}


def _trainer(workers: int) -> list[str]:
    """The command that trains on this many workers, on GPUs if there are any."""
    command = ["fairseq-train", "--distributed-world-size", str(workers)]
    if workers > 1:
        launcher = f"torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node {workers}"
        command = [*launcher.split(), "--no-python", *command, "--ddp-backend", "legacy_ddp"]
        gpus = _count_gpus()
        if 0 < gpus < workers:
            raise InputError(f"--workers is {workers}, with {gpus} GPUs. Lower it.")
        if not gpus:
            command += ["--cpu", "--distributed-backend", "gloo"]
    return [*command, "--user-dir", "mlcl_plugins", "--log-format", "simple", "--num-workers", "0"]


def _count_gpus() -> int:
    """In a process of its own, so that this one stays free of torch."""
    code = "import torch; print(torch.cuda.device_count())"
    return int(subprocess.check_output([sys.executable, "-c", code]))


def as_shell(variables: Variables) -> str:
    """Assignments for bash to evaluate. None and False become empty."""
    return "\n".join(_assignment(name, value) for name, value in variables.items())


def _assignment(name: str, value: object) -> str:
    if isinstance(value, Mapping):
        entries = (f"[{_quoted(key)}]={_quoted(item)}" for key, item in value.items())
        return f"declare -gA {name}=({' '.join(entries)})"
    if isinstance(value, list | tuple):
        return f"{name}=({' '.join(map(_quoted, value))})"
    return f"{name}={_quoted(value)}"


def _quoted(value: object) -> str:
    return shlex.quote("" if value is None or value is False else str(value))


def run_script(bash: str, script: str, variables: Variables) -> int:
    """Start the script again, this time with its variables, and alone in its RUN."""
    run, family = Path(str(variables["run"])), str(variables["family"])
    alone = working_in(run, family=family, recipe=Path(script).name, pid=os.getpid())
    environment = os.environ | {"MLCL_VARIABLES": as_shell(variables)}
    return supervise([bash, script], environment, holding=alone)
