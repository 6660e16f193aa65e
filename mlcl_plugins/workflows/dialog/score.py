"""A trained calibrator's scores of raw pairs."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer
from mlcl_plugins.dialog.data.batches import batched, padded
from mlcl_plugins.dialog.data.exchanges import Exchange, TextPair
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.models.loading import best_device, load

_SCORED_PAIRS, _SCORED_TOKENS = 256, 256


@dataclass(frozen=True)
class PairScore:
    """Each calibrator's score in [0, 1], and their mean."""

    ns: float
    pt: float
    pair: float
    predicted: float


SCORE_COLUMNS = [field.name for field in dataclasses.fields(PairScore)]


class Calibrator:
    """The three scorers of response quality. They read the first 256 tokens of each side."""

    def __init__(self, path: PathLike) -> None:
        self._task, model = load(path, "rank_calibration")
        self._device = best_device()
        symbols = self._task.target_dictionary.symbols
        self._scorer = FrozenScorer(
            model.calibrator, symbols, query_symbols=symbols, response_symbols=symbols
        ).to(self._device, torch.float32)

    def score(self, pairs: Iterable[TextPair]) -> list[PairScore]:
        """The scores of each (query, response) or (query, response, earlier turns), in order."""
        results = []
        for batch in batched(map(Exchange.of, pairs), _SCORED_PAIRS):
            queries = self._ids(self._source(exchange) for exchange in batch)
            responses = self._ids(self._encode(exchange.response) for exchange in batch)
            owners = torch.arange(len(batch), device=self._device)
            scores = self._scorer(queries)(owners, responses).tolist()
            results += [PairScore(ns, pt, pair, (ns + pt + pair) / 3) for ns, pt, pair in scores]
        return results

    def _source(self, exchange: Exchange) -> list[str]:
        earlier = self._task.history.encode([*exchange.history, ""], self._task.tokenizer.encode)
        return earlier.tokens + self._encode(exchange.query)

    def _encode(self, text: str) -> list[str]:
        return self._task.tokenizer.encode(text).split()[:_SCORED_TOKENS]

    def _ids(self, sentences: Iterable[list[str]]) -> torch.Tensor:
        dictionary = self._task.target_dictionary
        rows = Ragged.of([*map(dictionary.index, tokens), dictionary.eos()] for tokens in sentences)
        return padded(rows, device=self._device)
