"""A trained calibrator's scores of raw pairs."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.pretrained.heads import SHARES
from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer
from mlcl_plugins.dialog.data.batches import batched, padded
from mlcl_plugins.dialog.data.exchanges import Exchange, TextPair
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.models.loading import load_calibrator
from mlcl_plugins.models.pretrained_calibrator import PretrainedCalibratorModel
from mlcl_plugins.text.devices import best_device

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
    """The three scorers of response quality, from a checkpoint or the word `default`."""

    def __init__(self, path: PathLike) -> None:
        task, model = load_calibrator(path)
        self._model = model
        self._pretrained = model if isinstance(model, PretrainedCalibratorModel) else None
        self._scores = self._pretrained.scores if self._pretrained else _WordScorer(task, model)

    def score(self, pairs: Iterable[TextPair]) -> list[PairScore]:
        """The scores of each (query, response) or (query, response, earlier turns), in order."""
        results = []
        for batch in batched(map(Exchange.of, pairs), _SCORED_PAIRS):
            scores = self._scores(batch).tolist()
            results += [PairScore(ns, pt, pair, (ns + pt + pair) / 3) for ns, pt, pair in scores]
        return results

    @property
    def cut(self) -> int:
        """How many of the contexts so far were too long, and lost their oldest part."""
        return self._scores.cut if isinstance(self._scores, _WordScorer) else self._model.read.cut

    def threshold(self, share: float) -> float | None:
        """The `pt` below which this share of sound pairs fell, held out. A CNN stores none."""
        if self._pretrained is None:
            return None
        return float(np.interp(share, SHARES, self._pretrained.heads.sound))


class _WordScorer:
    """The CNNs on raw text. They read the first 256 tokens of the query and of the response."""

    def __init__(self, task: FairseqTask, model: BaseFairseqModel) -> None:
        self._task, self._device = task, best_device()
        self.cut = 0
        symbols = task.target_dictionary.symbols
        self._scorer = FrozenScorer(
            model.calibrator, symbols, query_symbols=symbols, response_symbols=symbols
        ).to(self._device, torch.float32)

    def __call__(self, exchanges: Sequence[Exchange]) -> torch.Tensor:
        queries = self._ids(self._source(exchange) for exchange in exchanges)
        responses = self._ids(self._encode(exchange.response) for exchange in exchanges)
        return self._scorer(queries)(torch.arange(len(exchanges), device=self._device), responses)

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
