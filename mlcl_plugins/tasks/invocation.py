"""One call of a fairseq command: which it is, and what options it was given."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from fairseq.dataclass.configs import FairseqConfig
from fairseq.tasks import TASK_DATACLASS_REGISTRY
from omegaconf import DictConfig, OmegaConf

# An option that only this command has, or that the commands before it also have.
_COMMAND_MARKERS = {
    "interactive": "buffer_size",
    "generate": "beam",
    "train": "max_update",
    "eval-lm": "context_window",
    "validate": "path",
}


@dataclass(frozen=True)
class Invocation:
    """Options go by their names in fairseq's configs, such as `max_len_b`."""

    command: str  # `fairseq-hydra-train` counts as `train`
    values: dict[str, Any]
    given: dict[str, str]  # the options moved from their defaults, and how the user spells each

    def __getitem__(self, option: str) -> Any:
        return self.values.get(option)

    @property
    def on_cpu(self) -> bool:
        return self["cpu"] or not torch.cuda.is_available()

    @property
    def under_torchrun(self) -> bool:
        return {"MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "RANK"} <= os.environ.keys()

    @property
    def under_slurm(self) -> bool:
        return self["distributed_port"] > 0 and "SLURM_JOB_NODELIST" in os.environ

    @property
    def workers(self) -> int:
        if self.under_torchrun:
            return int(os.environ["WORLD_SIZE"])
        return self["distributed_world_size"]

    @classmethod
    def from_command_line(
        cls, parser: ArgumentParser, words: Sequence[str], args: Namespace
    ) -> "Invocation":
        values = vars(args)
        command = next((name for name, option in _COMMAND_MARKERS.items() if option in values), "")
        typed = {word.partition("=")[0] for word in words}
        given = {
            action.dest: flag
            for action in parser._actions
            for flag in typed.intersection(action.option_strings)
            if action.nargs == 0 or values.get(action.dest) != action.default
        }
        return cls(command, values, given)

    @classmethod
    def from_hydra(cls, cfg: DictConfig) -> "Invocation":
        found, defaults = _plain(cfg), _plain(OmegaConf.structured(FairseqConfig))
        values: dict[str, Any] = {}
        given = {}
        for group, options in found.items():
            if not isinstance(defaults.get(group), dict):  # a choice, such as the task
                name = options.get("_name") if isinstance(options, dict) else options
                values[group] = name
                if name:
                    given[group] = group
                if group != "task" or name not in TASK_DATACLASS_REGISTRY:
                    continue
                defaults[group] = _plain(OmegaConf.structured(TASK_DATACLASS_REGISTRY[name]))
                options = defaults[group] | (options if isinstance(options, dict) else {})
            for option, value in options.items():
                if str(value).startswith("${") and value == defaults[group].get(option):
                    continue  # a copy of another option
                values[option] = value
                if option != "_name" and value != defaults[group].get(option):
                    given[option] = f"{group}.{option}"
        return cls("train", values, given)


def _plain(cfg: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(cfg, enum_to_str=True))
