"""The reverse model as a judge: a good answer gives back its query."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.judge import Conversation, Judge, JudgeName
from mlcl_plugins.dialog.data.turns import Turn
from mlcl_plugins.dialog.weighting.context import queries_given_back
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.store import file_digest
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.text.devices import best_device

REVERSE = "the reverse model"  # as a report names it


class ReverseJudge(Judge):
    def __init__(self, path: Path, precision: str) -> None:
        task, model = load_generator(path, reverse=True, precision=precision)
        if not task.chat:
            raise InputError(f"{path} is an LSTM. Give a reverse model of --arch hf_causal_lm.")
        self.name, self.identity = str(path), (file_digest(path), precision)
        self._network = model.network.to(best_device())

    def columns(self, conversations: Sequence[Conversation]) -> np.ndarray:
        exchanges = [(Turn.of(query), Turn.of(answer)) for *_, query, answer in conversations]
        return np.repeat(queries_given_back(self._network, exchanges), 3).reshape(-1, 3)


def is_generator(name: JudgeName) -> bool:
    try:
        return not callable(name) and bool(read_checkpoint(name, task="contrastive_dialog"))
    except InputError:
        return False
