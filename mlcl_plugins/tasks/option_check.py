"""Hold a fairseq command's options against `option_rules`. The hook calls this first of all.

An architecture adds its own refusals in a class attribute, `refused_options`: a reason for each
option, by its name in fairseq's configs.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from fairseq.dataclass.configs import GenerationConfig
from fairseq.models import ARCH_MODEL_REGISTRY, BaseFairseqModel
from omegaconf import DictConfig

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.permissions import narrow_umask
from mlcl_plugins.tasks import option_rules as rules
from mlcl_plugins.tasks.invocation import Invocation
from mlcl_plugins.text.devices import keep_to_cpu


def check_command_line(parser: ArgumentParser, words: Sequence[str], args: Namespace) -> None:
    run = Invocation.from_command_line(parser, words, args)
    if run["task"] not in rules.TASKS or run.command not in rules.COMMANDS:
        return
    _check(run)
    _set_up_process(run)
    if run.command != rules.GENERATE:
        vars(args).update(_working_backends(run))
    elif "num_shards" in run.given:  # fairseq shards by the other two options only
        args.distributed_world_size, args.distributed_rank = args.num_shards, args.shard_id


def check_hydra_config(cfg: DictConfig) -> None:
    run = Invocation.from_hydra(cfg)
    if run["task"] in rules.TASKS:
        _check(run)
        _set_up_process(run)
        cfg.distributed_training.update(_working_backends(run))


def check_search(model: BaseFairseqModel, search: GenerationConfig) -> None:
    """Generation learns the architecture only from the checkpoint."""
    for option, default in vars(GenerationConfig()).items():
        if getattr(search, option, default) != default:
            _require_taken(type(model), option, flag=f"--{option.replace('_', '-')}")


def _require_taken(model: type | None, option: str, *, flag: str) -> None:
    if reason := getattr(model, "refused_options", {}).get(option):
        raise InputError(f"{flag} cannot be used with this architecture: {reason}.")


def _check(run: Invocation) -> None:
    if run.command == rules.TRAIN:
        for option, flag in run.given.items():
            _require_taken(ARCH_MODEL_REGISTRY.get(run["arch"] or run["model"]), option, flag=flag)
    for rule in rules.REFUSED:
        if offenders := rule.offenders(run):
            raise InputError(f"{_spelling(run, offenders)} cannot be used here: {rule.reason}.")


def _set_up_process(run: Invocation) -> None:
    """Our own choice of device follows --cpu, and what fairseq writes is private if DATA is."""
    keep_to_cpu(bool(run["cpu"]))
    if folder := run["save_dir"] if run.command == rules.TRAIN else run["results_path"]:
        narrow_umask(folder, [run["data"], run["finetune_from_model"], run["path"]])


def _spelling(run: Invocation, options: list[str]) -> str:
    """Such as `--beam 5 --sampling`."""
    flags = ((run.given[option], run[option]) for option in options)
    return " ".join(flag if isinstance(value, bool) else f"{flag} {value}" for flag, value in flags)


def _working_backends(run: Invocation) -> dict[str, str]:
    """In place of defaults that would crash, those that give the same updates."""
    backends = {}
    # fairseq sets torch's DDP up for GPUs only, and not for a model that leaves some unused.
    torch_ddp_fails = run.on_cpu or run["task"] == rules.CLIR
    if run.workers > 1 and torch_ddp_fails and run["ddp_backend"] in ("pytorch_ddp", "c10d"):
        backends["ddp_backend"] = "legacy_ddp"
    if run.workers > 1 and run.on_cpu and run["distributed_backend"] == "nccl":
        backends["distributed_backend"] = "gloo"
    return backends
