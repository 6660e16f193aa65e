"""Dialogue checkpoints, each loaded alone with its own task."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from fairseq.models import BaseFairseqModel
from fairseq.tasks import TASK_DATACLASS_REGISTRY, FairseqTask, get_task
from omegaconf import OmegaConf

from mlcl_plugins.dialog.calibrator.judge_names import require_cnn
from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.text.versions import warn_of_mixed_versions


class Loaded(NamedTuple):
    task: FairseqTask
    model: BaseFairseqModel


def load(path: PathLike, name: str, *, untuned: bool = False, **options: Any) -> Loaded:
    """A model in eval mode on the CPU. `options` are those of the task's config.

    `untuned` gives the pretrained model as it was before training.
    """
    state = read_checkpoint(path, task=name)
    options |= {key: state["cfg"]["task"].get(key) for key in ("source_lang", "target_lang")}
    task = get_task(name)(TASK_DATACLASS_REGISTRY[name](**options))
    task.load_state_dict(state["task_state"])
    config = state["cfg"]["model"]
    config = config if isinstance(config, Namespace) else OmegaConf.create(config)
    with torch.random.fork_rng(devices=[]):
        model = task.build_model(config, from_checkpoint=True)
    if not untuned:
        model.load_state_dict(state["model"], model_cfg=config)
    elif "pretrained" not in task.stored:
        raise InputError(f"{path} is not a pretrained model, so none is untuned. Drop --untuned.")
    return Loaded(task, model.eval())


def load_generator(path: PathLike, *, reverse: bool = False, **options: Any) -> Loaded:
    loaded = load(path, "contrastive_dialog", **options)
    if loaded.task.reverse and not reverse:
        raise InputError(f"{path} is a reverse model. Give one trained without --reverse.")
    if reverse and not loaded.task.reverse:
        raise InputError(f"{path} is a forward model. Give one trained with --reverse.")
    return loaded


def load_calibrator(path: PathLike) -> Loaded:
    """A CNN. Any other judge is refused."""
    require_cnn(path)
    return load(path, "rank_calibration")


def load_scorer(path: PathLike, reader: FairseqTask) -> FrozenScorer:
    """The calibrator at `path`, for text in the words of the task `reader`."""
    task, model = load_calibrator(path)
    if replace(task.tokenizer, version=reader.tokenizer.version) != reader.tokenizer:
        raise InputError(
            f"{path} was trained on text that was tokenised another way (language, case or "
            "subwords). Train the calibrator and the generator on the same data."
        )
    if task.tokenizer.lang:
        warn_of_mixed_versions(str(path), task.tokenizer.version, reader.tokenizer.version)
    return FrozenScorer(
        model.calibrator,
        task.target_dictionary.symbols,
        query_symbols=reader.source_words,
        response_symbols=reader.target_words,
        history=task.history.turns if task.history.turns < reader.history.turns else None,
    )
