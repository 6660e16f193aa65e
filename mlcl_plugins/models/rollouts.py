"""Rollouts from a fairseq model: ours on its fast path, any other through incremental decoding."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from fairseq.models import (
    BaseFairseqModel,
    FairseqDecoder,
    FairseqEncoder,
    FairseqIncrementalDecoder,
)
from fairseq.tasks import FairseqTask
from torch import Tensor

from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.dialog.generator.sampling import draw_from_logits
from mlcl_plugins.dialog.weighting.chat_rollouts import word_scores
from mlcl_plugins.dialog.weighting.lstm_policy import LstmPolicy
from mlcl_plugins.dialog.weighting.rollout import Policy, Rollouts, score_by_length, token_scores
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.models.loading import load_scorer
from mlcl_plugins.models.rc_ki_lstm import RcKiDecoder
from mlcl_plugins.text.devices import has_fast_bf16


class FairseqPolicy:
    max_rows = 1024

    def __init__(self, encoder: FairseqEncoder, decoder: FairseqDecoder) -> None:
        self._encoder = encoder
        self._decoder = decoder

    def start(self, queries: Tensor) -> None:
        self._encoded = self._encoder(queries, src_lengths=(queries != PAD).sum(1))
        self._tokens = queries[:, :0]
        incremental = isinstance(self._decoder, FairseqIncrementalDecoder)
        self._cache: dict[str, dict] = {"incremental_state": {}} if incremental else {}

    def advance(self, tokens: Tensor) -> None:
        self._tokens = torch.cat([self._tokens, tokens[:, None]], dim=1)
        logits, extra = self._decoder(self._tokens, encoder_out=self._encoded, **self._cache)
        self._output = (logits[:, -1:], extra)

    def draw(self, rows: Tensor, uniform: Tensor) -> Tensor:
        log_probs = self._decoder.get_normalized_probs(self._output, True, None)
        return draw_from_logits(log_probs[:, 0], rows, uniform)

    def keep(self, rows: Tensor) -> None:
        orders = [rows]
        if len(rows) == len(self._tokens):
            # Attention leaves its cached source alone when the row count stays the same, which
            # suits beams only. So pass through another count.
            orders = [torch.cat([rows, rows[:1]]), torch.arange(len(rows), device=rows.device)]
        for state, order in itertools.product(self._cache.values(), orders):
            self._decoder.reorder_incremental_state_scripting(state, order)
        self._tokens = self._tokens[rows]
        self._encoded = self._encoder.reorder_encoder_out(self._encoded, rows)


class RolloutEngine:
    """Scores tokens with a frozen calibrator, and leaves the model in the mode it was in."""

    def __init__(
        self,
        task: FairseqTask,
        calibrator: PathLike,
        *,
        mode: str,
        samples: int,
        precision: str = "auto",
    ) -> None:
        self.scorer = load_scorer(calibrator, task)
        longest = max(task.stored["longest_response"], 1)
        self.rollouts = Rollouts(mode=mode, samples=samples, max_length=longest)
        self._precision, self._chat = precision, task.chat

    @torch.no_grad()
    def __call__(
        self,
        model: BaseFairseqModel,
        queries: Tensor,
        responses: Tensor,
        *,
        seed: int,
        texts: Sequence[ChatPair] = (),
    ) -> Tensor:
        """(batch, time, 3) each scorer's q_t, for pairs in DATA's words, longest query first.

        A pretrained model reads the same pairs as `texts`, in the precision that it was loaded in.
        """
        generator = torch.Generator(queries.device).manual_seed(seed)
        with _evaluating(model), torch.autocast(queries.device.type, enabled=False):
            if self._chat:
                return word_scores(
                    model.network,
                    self.scorer.to(queries.device, torch.float32),
                    texts,
                    queries,
                    responses,
                    words=self._chat.words,
                    rollouts=self.rollouts,
                    generator=generator,
                )
            dtype = self._dtype(next(model.parameters()))
            return token_scores(
                policy_for(model, dtype),
                self.scorer.to(queries.device, dtype),
                queries,
                responses,
                rollouts=self.rollouts,
                generator=generator,
            )

    def pair_scores(self, queries: Tensor, responses: Tensor) -> Tensor:
        """(batch, 3) each scorer's score of the true responses."""
        score = self.scorer.to(queries.device, torch.float32)(queries)
        return score_by_length(score, torch.arange(len(queries), device=queries.device), responses)

    def _dtype(self, weight: Tensor) -> torch.dtype:
        if self._precision != "auto":
            return torch.bfloat16 if self._precision == "bf16" else torch.float32
        pays = weight.dtype == torch.float32 and has_fast_bf16(weight.device)
        return torch.bfloat16 if pays else weight.dtype


def policy_for(model: BaseFairseqModel, dtype: torch.dtype) -> Policy:
    encoder, decoder = model.encoder, model.decoder
    if next(decoder.parameters()).dtype != dtype:
        encoder, decoder = (part.to(dtype) for part in copy.deepcopy((encoder, decoder)))
    if isinstance(decoder, RcKiDecoder):
        return LstmPolicy(encoder.network, decoder.network)
    return FairseqPolicy(encoder, decoder)


@contextmanager
def _evaluating(model: BaseFairseqModel) -> Iterator[None]:
    training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(training)
