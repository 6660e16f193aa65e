"""Dialogue checkpoints, each loaded alone with its own task."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import torch
from fairseq.tasks import TASK_DATACLASS_REGISTRY, get_task
from omegaconf import OmegaConf
from torch import Tensor

from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer
from mlcl_plugins.dialog.data.tokens import Pairs
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike


class Loaded(NamedTuple):
    task: Any
    model: Any


def best_device(worker: int = 0) -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", worker % torch.cuda.device_count())
    return torch.device("cpu")


def on_device(pairs: Pairs, rows: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """The queries and the responses of these rows, padded."""
    queries, responses = pairs.queries.padded(rows), pairs.responses.padded(rows)
    return torch.from_numpy(queries).to(device), torch.from_numpy(responses).to(device)


def load(path: PathLike, name: str, **options: Any) -> Loaded:
    """A model in eval mode on the CPU. `options` are those of the task's config."""
    state = read_checkpoint(path, task=name)
    options |= {key: state["cfg"]["task"].get(key) for key in ("source_lang", "target_lang")}
    task = get_task(name)(TASK_DATACLASS_REGISTRY[name](**options))
    task.load_state_dict(state["task_state"])
    config = state["cfg"]["model"]
    config = config if isinstance(config, Namespace) else OmegaConf.create(config)
    with torch.random.fork_rng(devices=[]):
        model = task.build_model(config, from_checkpoint=True)
    model.load_state_dict(state["model"], model_cfg=config)
    return Loaded(task, model.eval())


def load_generator(path: PathLike, *, reverse: bool = False, **options: Any) -> Loaded:
    loaded = load(path, "contrastive_dialog", **options)
    if loaded.task.reverse and not reverse:
        raise InputError(f"{path} is a reverse model. Give one trained without --reverse.")
    if reverse and not loaded.task.reverse:
        raise InputError(f"{path} is a forward model. Give one trained with --reverse.")
    return loaded


def load_scorer(path: PathLike, reader: Any) -> FrozenScorer:
    """The calibrator at `path`, for text in the ids of the task `reader`."""
    task, model = load(path, "rank_calibration")
    if task.tokenizer != reader.tokenizer:
        raise InputError(
            f"{path} was trained on text that was tokenised another way (language, case or "
            "subwords). Train the calibrator and the generator on the same data."
        )
    return FrozenScorer(
        model.calibrator,
        task.target_dictionary.symbols,
        query_symbols=reader.source_dictionary.symbols,
        response_symbols=reader.target_dictionary.symbols,
    )
