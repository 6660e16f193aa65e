"""A CNN calibrator's scores of raw text."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.judge import Conversation, Judge, exchange_of
from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer
from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.files.store import file_digest
from mlcl_plugins.models.loading import load_calibrator
from mlcl_plugins.text.devices import best_device

_SCORED_TOKENS = 256


class CnnJudge(Judge):
    """It reads the first 256 tokens of the query and of the response."""

    def __init__(self, path: Path) -> None:
        (self._task, model), self._device = load_calibrator(path), best_device()
        self.name, self.identity = str(path), file_digest(path)
        symbols = self._task.target_dictionary.symbols
        self._scorer = FrozenScorer(
            model.calibrator, symbols, query_symbols=symbols, response_symbols=symbols
        ).to(self._device, torch.float32)

    def columns(self, conversations: Sequence[Conversation]) -> np.ndarray:
        exchanges = list(map(exchange_of, conversations))
        if not exchanges:
            return np.zeros((0, 3))
        queries = self._ids(self._source(exchange) for exchange in exchanges)
        responses = self._ids(self._encode(exchange.response) for exchange in exchanges)
        owners = torch.arange(len(exchanges), device=self._device)
        return self._scorer(queries)(owners, responses).cpu().numpy()

    def _source(self, exchange: Exchange) -> list[str]:
        earlier = self._task.history.encode([*exchange.history, ""], self._task.tokenizer.encode)
        self.cut += earlier.is_cut
        return earlier.tokens + self._encode(exchange.query)

    def _encode(self, text: str) -> list[str]:
        return self._task.tokenizer.encode(text).split()[:_SCORED_TOKENS]

    def _ids(self, sentences: Iterable[list[str]]) -> torch.Tensor:
        dictionary = self._task.target_dictionary
        rows = Ragged.of([*map(dictionary.index, tokens), dictionary.eos()] for tokens in sentences)
        return padded(rows, device=self._device)
