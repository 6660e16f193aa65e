"""Let the published fairseq 0.12.2 run on Python 3.11 to 3.13 and torch 2.6 or later.

`import fairseq` fails before `--user-dir` is read, so no plugin can repair it. Instead
mlcl_hook.pth imports this module when Python starts. It imports nothing but `sys`, and does
nothing until fairseq, hydra or antlr4 is imported.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Execute = Callable[[ModuleType], None]  # runs a module's code

_PLUGINS = "mlcl_plugins"


def _with_hashable_configs(execute: "Execute", module: "ModuleType") -> None:
    """Python 3.11 refuses unhashable defaults, and these packages use dataclasses as such.

    Factories would not do: fairseq reads each field's `.default`.
    """
    import dataclasses

    process_class = vars(dataclasses)["_process_class"]

    def process_hashable(cls: type, *args: "Any", **kwargs: "Any") -> "Any":
        made = process_class(cls, *args, **kwargs)
        if made.__hash__ is None and cls.__module__.partition(".")[0] in ("fairseq", "hydra"):
            made.__hash__ = object.__hash__
        return made

    vars(dataclasses)["_process_class"] = process_hashable
    try:
        execute(module)
    finally:
        vars(dataclasses)["_process_class"] = process_class


def _with_safe_checkpoints(execute: "Execute", module: "ModuleType") -> None:
    """Checkpoints hold a Namespace. Allow that one class, and leave `weights_only` on."""
    import argparse

    import torch

    torch.serialization.add_safe_globals([argparse.Namespace])
    _with_hashable_configs(execute, module)


def _with_numpy_in_checkpoints(execute: "Execute", module: "ModuleType") -> None:
    """Those trained with fairseq's own --eval-bleu hold NumPy numbers."""
    execute(module)
    load_checkpoint_to_cpu = module.load_checkpoint_to_cpu

    def load(*args: "Any", **kwargs: "Any") -> "Any":
        from mlcl_plugins.files.checkpoints import allowing_plain_values

        with allowing_plain_values():
            return load_checkpoint_to_cpu(*args, **kwargs)

    vars(module)["load_checkpoint_to_cpu"] = load


def _with_mended_trainer(execute: "Execute", module: "ModuleType") -> None:
    execute(module)
    _read_checkpoints_on_every_worker(module)
    _let_tasks_report_divergence(module)
    _let_tasks_report_lack_of_memory(module)


def _let_tasks_report_lack_of_memory(module: "ModuleType") -> None:
    """fairseq would log a batch that does not fit and skip it, even if that leaves no update."""
    log_oom = module.Trainer._log_oom

    def stop_or_log(trainer: "Any", error: RuntimeError) -> None:
        if hasattr(trainer.task, "lack_of_memory"):
            raise trainer.task.lack_of_memory(trainer.get_num_updates() + 1) from None
        log_oom(trainer, error)

    module.Trainer._log_oom = stop_or_log


def _let_tasks_report_divergence(module: "ModuleType") -> None:
    """fairseq would run the batch again, print every gradient, and end with a traceback."""
    clip_grad_norm = module.Trainer.clip_grad_norm

    def clip_and_check(trainer: "Any", limit: float) -> "Any":
        if not hasattr(trainer.task, "divergence"):
            return clip_grad_norm(trainer, limit)
        try:
            norm = clip_grad_norm(trainer, limit)
            if trainer.cfg.common.amp or norm.isfinite().all():  # --amp tries a smaller scale
                return norm
        except FloatingPointError:  # --fp16 has no smaller scale left
            pass
        raise trainer.task.divergence(trainer.get_num_updates() + 1)

    module.Trainer.clip_grad_norm = clip_and_check


def _read_checkpoints_on_every_worker(module: "ModuleType") -> None:
    """One worker would send the others a pickled config, which `weights_only` refuses."""
    load_checkpoint = module.Trainer.load_checkpoint

    def load_on_every_worker(trainer: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        trainer.cfg.checkpoint.load_checkpoint_on_all_dp_ranks = True
        return load_checkpoint(trainer, *args, **kwargs)

    module.Trainer.load_checkpoint = load_on_every_worker


def _with_exact_gradient_sums(execute: "Execute", module: "ModuleType") -> None:
    """legacy_ddp sums gradients in the type of the first weight, which may be frozen in bf16."""
    execute(module)
    all_reduce_grads = module.LegacyDistributedDataParallel.all_reduce_grads

    def sum_as_trained(ddp: "Any") -> None:
        trained = [part for part in ddp.module.parameters() if part.requires_grad]
        if ddp.buffer is None and trained:
            size = min(ddp.buffer_size, sum(part.numel() for part in trained))
            ddp.buffer = trained[0].new_zeros(size)
        all_reduce_grads(ddp)

    module.LegacyDistributedDataParallel.all_reduce_grads = sum_as_trained


def _with_checked_options(execute: "Execute", module: "ModuleType") -> None:
    """No plugin is shown the whole command line, so none could refuse an option in time."""
    execute(module)
    parse = module.parse_args_and_arch

    def parse_and_check(
        parser: "ArgumentParser",
        input_args: "list[str] | None" = None,
        *rest: "Any",
        **kwargs: "Any",
    ) -> "Any":
        vars(module)["parse_args_and_arch"] = parse  # it may call itself
        try:
            parsed = parse(parser, input_args, *rest, **kwargs)
        finally:
            vars(module)["parse_args_and_arch"] = parse_and_check
        if f"{_PLUGINS}._register" in sys.modules and not kwargs.get("suppress_defaults"):
            from mlcl_plugins.tasks.option_check import check_command_line

            args = parsed[0] if isinstance(parsed, tuple) else parsed
            check_command_line(parser, sys.argv[1:] if input_args is None else input_args, args)
        return parsed

    vars(module)["parse_args_and_arch"] = parse_and_check


def _with_checked_hydra_config(execute: "Execute", module: "ModuleType") -> None:
    """The same for fairseq-hydra-train, whose errors then read like the other commands'."""
    execute(module)
    train = module._hydra_main

    def check_and_train(cfg: "Any", **kwargs: "Any") -> float:
        sys.modules["fairseq.utils"].import_user_module(cfg.common)
        if f"{_PLUGINS}._register" not in sys.modules:
            return train(cfg, **kwargs)
        from mlcl_plugins.files.errors import InputError, describe
        from mlcl_plugins.tasks.option_check import check_hydra_config

        try:
            check_hydra_config(cfg)
            return train(cfg, **kwargs)
        except InputError as error:
            sys.exit(describe(error))

    vars(module)["_hydra_main"] = check_and_train


def _with_error_handler(execute: "Execute", module: "ModuleType") -> None:
    """hydra reports an error through `print_exception(etype=...)`, which Python 3.10 removed."""
    execute(module)
    vars(module)["print_exception"] = lambda etype, value, tb: sys.excepthook(
        type(value), value, value.__traceback__
    )


def _with_find_module(execute: "Execute", module: "ModuleType") -> None:
    """Python 3.12 removed `find_module`, which hydra's plugin scan calls."""
    import importlib
    import pkgutil
    from types import SimpleNamespace

    loader = SimpleNamespace(load_module=importlib.import_module)
    finder = SimpleNamespace(find_module=lambda name: loader)

    def walk_packages(**options: "Any") -> "Any":
        return ((finder, found.name, found.ispkg) for found in pkgutil.walk_packages(**options))

    execute(module)
    if sys.version_info >= (3, 12):
        vars(module)["pkgutil"] = SimpleNamespace(walk_packages=walk_packages)


def _with_typing_io(execute: "Execute", module: "ModuleType") -> None:
    """Python 3.13 removed `typing.io`, which antlr4 and its generated parsers import."""
    import typing

    missing = "typing.io" not in sys.modules
    sys.modules.setdefault("typing.io", typing)
    try:
        execute(module)
    finally:
        if missing:
            del sys.modules["typing.io"]


def _with_installed_user_dir(execute: "Execute", module: "ModuleType") -> None:
    """Make `--user-dir mlcl_plugins` work from any folder, and register the plugins once."""
    import importlib
    import os

    execute(module)
    import_user_module = module.import_user_module

    def import_plugins(args: "Namespace") -> None:
        path = os.path.normpath(getattr(args, "user_dir", None) or "")
        is_our_folder = os.path.basename(path) == _PLUGINS and os.path.isdir(path)
        if path != _PLUGINS and not is_our_folder:
            import_user_module(args)
            return
        if os.path.isfile(os.path.join(path, "_register.py")) and _PLUGINS not in sys.modules:
            sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
        importlib.import_module(f"{_PLUGINS}._register").report_input_errors()

    vars(module)["import_user_module"] = import_plugins


_REPAIRS = {
    "antlr4": _with_typing_io,
    "fairseq": _with_safe_checkpoints,
    "fairseq.checkpoint_utils": _with_numpy_in_checkpoints,
    "fairseq.distributed.legacy_distributed_data_parallel": _with_exact_gradient_sums,
    "fairseq.options": _with_checked_options,
    "fairseq.trainer": _with_mended_trainer,
    "fairseq.utils": _with_installed_user_dir,
    "fairseq_cli.hydra_train": _with_checked_hydra_config,
    "hydra": _with_hashable_configs,
    "hydra._internal.utils": _with_error_handler,
    "hydra.grammar.gen.OverrideLexer": _with_typing_io,
    "hydra.grammar.gen.OverrideParser": _with_typing_io,
    "hydra.core.plugins": _with_find_module,
}


class _RepairingFinder:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _REPAIRS:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            execute = loader.exec_module
            loader.exec_module = lambda module: _REPAIRS[name](execute, module)
        return spec


sys.meta_path.insert(0, _RepairingFinder)
