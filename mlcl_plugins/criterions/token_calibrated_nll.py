"""Eq. 12: likelihood, likelihood weighted by each token's rolled-out quality, and keywords."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Optional

import numpy as np
import torch
from fairseq import utils
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.logging import metrics
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from omegaconf import II
from torch import Tensor

from mlcl_plugins.criterions.means import Log, log_mean
from mlcl_plugins.dialog.data.batches import on_device
from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.weighting.echo_loss import echo_loss, echoing, latest
from mlcl_plugins.dialog.weighting.losses import (
    contrast_weights,
    is_word,
    keyword_loss,
    own_probabilities,
    pair_weights,
    scaled_at_end,
    weighted_nll,
)
from mlcl_plugins.dialog.weighting.score_store import read_scores
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.models.likelihood import token_nll
from mlcl_plugins.models.rollouts import RolloutEngine
from mlcl_plugins.text.devices import PRECISIONS

ROLLOUT_MODES = ChoiceEnum(["token", "prefix"])
ROLLOUT_PRECISIONS = ChoiceEnum(PRECISIONS)
WEIGHTINGS = ChoiceEnum(["paper", "contrast", "dft"])


def _option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class TokenCalibratedNllConfig(FairseqDataclass):
    calibrator_path: Optional[str] = _option(None, "roll out at each update, with this calibrator")
    weights_path: Optional[str] = _option(None, "read the scores that `mlcl dialog weigh` stored")
    rollout: ROLLOUT_MODES = _option("token", "start a sample at y_t, or continue y_1..y_t")  # type: ignore[valid-type]
    rollouts: int = _option(4, "samples for each token (N)")
    rollout_precision: ROLLOUT_PRECISIONS = _option("auto", "auto is bf16 where it is fast")  # type: ignore[valid-type]
    token_weights: WEIGHTINGS = _option("paper", "weigh by q_t, exp(standardised q_t) or p(y_t)")  # type: ignore[valid-type]
    contrast_temperature: float = _option(1.0, "lower makes the contrast weights sharper")
    nll_weight: Optional[float] = _option(
        None, "factor of L_NLL; default 1, or 0 where contrast, dft or a baseline replaces it"
    )
    rc_weight: float = _option(1.0, "factor of L_RC")
    keyword_weight: float = _option(1.0, "factor of L_KI")
    sentence_avg: bool = II("optimization.sentence_avg")
    train_subset: str = II("dataset.train_subset")
    pair_contrast: float = _option(0.0, "with contrast: how much a whole pair's score counts too")
    label_smoothing: float = _option(0.0, "the share of each target spread over the other words")
    echo_weight: float = _option(0.0, "for a pretrained model: factor of the loss for copying")
    end_weight: float = _option(1.0, "factor of the weight of a response's end; higher is shorter")


class _TokenLosses(NamedTuple):
    nll: Tensor  # (batch, time)
    smoothed: Tensor  # the same, with smoothed labels
    extra: object = None  # the decoder's
    copies: Tensor | None = None  # (batch, time, context) log p of the context's tokens


@register_criterion("token_calibrated_nll", dataclass=TokenCalibratedNllConfig)
class TokenCalibratedNll(FairseqCriterion):
    def __init__(self, cfg: TokenCalibratedNllConfig, task: FairseqTask) -> None:
        super().__init__(task)
        _check(cfg, task)
        self.cfg = cfg
        self._stored = self._engine = None
        if cfg.rc_weight and (cfg.weights_path or cfg.calibrator_path):
            self._pairs = task.pairs(cfg.train_subset)  # in DATA's words, which scores follow
        if cfg.rc_weight and cfg.weights_path:
            self._stored = read_scores(cfg.weights_path, self._pairs)
            self._columns = self._stored.by_response()
        elif cfg.rc_weight and cfg.calibrator_path:
            self._engine = RolloutEngine(
                task,
                cfg.calibrator_path,
                mode=str(cfg.rollout),
                samples=cfg.rollouts,
                precision=str(cfg.rollout_precision),
            )
        self._calibrated = bool(self._stored or self._engine)
        final = bool(self._stored and self._stored.final)  # a baseline's weights, used as they are
        self._contrast = self._calibrated and not final and cfg.token_weights == "contrast"
        if self._contrast and cfg.pair_contrast and self._stored:
            self._pair_scores = torch.from_numpy(self._stored.pair_means())
            self._pair_spread = self._stored.pair_spread()
        self._dft = bool(cfg.token_weights == "dft" and cfg.rc_weight)
        default = 0.0 if self._contrast or final or self._dft else 1.0
        self._nll_weight = default if cfg.nll_weight is None else cfg.nll_weight

    def forward(
        self, model: BaseFairseqModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        """Validation has no token scores: its `loss` is the plain NLL, so that runs compare."""
        target = sample["target"]
        weights = self._weights(model, sample) if model.training and self._calibrated else None
        nll, smoothed, extra, copies = self._token_losses(model, sample)
        if model.training and self._dft:
            weights = own_probabilities(nll)

        terms = {"nll_loss": smoothed.sum()}
        if weights is not None:
            terms["rc_loss"] = weighted_nll(smoothed, weights)
        alignments = extra.get("keyword_alignments") if isinstance(extra, dict) else None
        if alignments is not None and "keywords" in sample and self.cfg.keyword_weight:
            terms["ki_loss"] = keyword_loss(alignments, sample["keywords"], keep=target != PAD)
        if copies is not None:
            contexts, forms = latest(sample["net_input"]["src_tokens"]), self.task.chat.codec.forms
            echoes = echoing(contexts, target, forms.to(target.device))
            terms["echo_loss"] = echo_loss(copies, echoes)
        factors = {
            "nll_loss": self._nll_weight,
            "rc_loss": self.cfg.rc_weight,
            "ki_loss": self.cfg.keyword_weight,
            "echo_loss": self.cfg.echo_weight,
        }
        loss = terms["nll_loss"]
        if model.training:
            loss = torch.stack([factors[name] * term for name, term in terms.items()]).sum()

        size = sample["nsentences"] if self.cfg.sentence_avg else sample["ntokens"]
        log: Log = {name: term.detach() for name, term in {"loss": loss, **terms}.items()}
        log["nll_loss"] = nll.detach().sum()  # unsmoothed, as fairseq reports it
        counts = {"ntokens": sample["ntokens"], "nsentences": sample["nsentences"]}
        return loss, size, log | counts | {"sample_size": size}

    def _token_losses(self, model: BaseFairseqModel, sample: dict[str, Any]) -> _TokenLosses:
        inputs, target = sample["net_input"], sample["target"]
        if model.training and self.task.chat:
            return self._pretrained_losses(model, inputs, target)
        if model.training and self.cfg.label_smoothing:
            output = model(**inputs)
            log_probs = model.get_normalized_probs(output, log_probs=True)
            smoothed, nll = label_smoothed_nll_loss(
                log_probs, target, self.cfg.label_smoothing, ignore_index=PAD, reduce=False
            )
            return _TokenLosses(nll.squeeze(2), smoothed.squeeze(2), output[1])
        nll, extra = token_nll(model, inputs, target)
        return _TokenLosses(nll, nll, extra)

    def _pretrained_losses(
        self, model: BaseFairseqModel, inputs: dict[str, Tensor], target: Tensor
    ) -> _TokenLosses:
        """Its logits would not fit, so it is asked for just the log-probabilities that count."""
        asked, smoothing = target[:, :, None], self.cfg.label_smoothing
        if self.cfg.echo_weight:
            context = latest(inputs["src_tokens"])[:, None].expand(-1, target.size(1), -1)
            asked = torch.cat([asked, context], dim=2)
        found, _ = model(**inputs, target=target, asked=asked, with_mean=bool(smoothing))
        nll = smoothed = -found[..., 0]
        if smoothing:
            size = self.task.chat.codec.size
            uniform = smoothing * size / (size - 1)  # fairseq spreads it over the other tokens
            smoothed = (1 - uniform) * nll - uniform * found[..., -1]
        copies = found[..., 1 : asked.size(2)] if self.cfg.echo_weight else None
        return _TokenLosses(nll, smoothed, copies=copies)

    def _weights(self, model: BaseFairseqModel, sample: dict[str, Any]) -> Tensor:
        target = sample["target"]
        if sample["split"] != self.cfg.train_subset:
            # An idle worker repeats any earlier batch, and its gradient is thrown away.
            return torch.zeros_like(target, dtype=torch.float32)
        rows, chat = sample["id"].cpu().numpy(), self.task.chat
        queries, responses = on_device(self._pairs, rows, target.device)
        weights = self._word_weights(model, rows, queries, responses)
        if chat:
            counts = is_word(responses).sum(1).tolist()
            weights = chat.token_weights(sample["split"], rows, weights, counts)
        return scaled_at_end(weights, target if chat else responses, self.cfg.end_weight)

    def _word_weights(
        self, model: BaseFairseqModel, rows: np.ndarray, queries: Tensor, target: Tensor
    ) -> Tensor:
        if self._engine:
            # fairseq seeds each update, so resuming repeats this seed.
            seed = int(torch.randint(2**62, ()))
            texts = self.task.texts_to_roll_out(self.cfg.train_subset, rows)
            scores = self._engine(model, queries, target, seed=seed, texts=texts).mean(-1)
        else:
            columns = [torch.from_numpy(column.padded(rows, fill=0)) for column in self._columns]
            scores = torch.stack(columns).mean(0).to(target.device)
        if not self._contrast:
            return scores
        spread = self._stored.spread if self._stored else None
        temperature = self.cfg.contrast_temperature
        weights = contrast_weights(scores, is_word(target), temperature=temperature, spread=spread)
        if self.cfg.pair_contrast:
            return weights * self._pair_weights(rows, queries, target)[:, None]
        return weights

    def _pair_weights(self, rows: np.ndarray, queries: Tensor, target: Tensor) -> Tensor:
        contrast = self.cfg.pair_contrast
        if self._engine:
            scores = self._engine.pair_scores(queries, target).mean(-1)
            return pair_weights(scores, contrast=contrast)
        scores = self._pair_scores[rows].to(target.device)
        return pair_weights(scores, contrast=contrast, spread=self._pair_spread)

    @staticmethod
    def reduce_metrics(logging_outputs: list[Log]) -> None:
        """Per token; the likelihoods are in bits, as everywhere in fairseq."""
        for key in ("loss", "nll_loss", "rc_loss"):
            log_mean(logging_outputs, key, per="ntokens", scale=1 / math.log(2))
        for key in ("ki_loss", "echo_loss"):
            log_mean(logging_outputs, key, per="ntokens")
        metrics.log_derived("ppl", lambda meters: utils.get_perplexity(meters["nll_loss"].avg))

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def _check(cfg: TokenCalibratedNllConfig, task: FairseqTask) -> None:
    scored = cfg.calibrator_path or cfg.weights_path
    if getattr(task, "name", None) != "contrastive_dialog":
        raise InputError(
            "this criterion trains response generators. Use --task contrastive_dialog."
        )
    if cfg.calibrator_path and cfg.weights_path:
        raise InputError("--calibrator-path and --weights-path both give token scores. Drop one.")
    if cfg.token_weights == "contrast" and cfg.rc_weight and not scored:
        raise InputError("contrast needs token scores. Add --calibrator-path or --weights-path.")
    if cfg.token_weights == "dft" and scored:
        raise InputError("dft weighs by the model's own probabilities. Drop the token scores.")
    if cfg.nll_weight == 0 and not ((scored or cfg.token_weights == "dft") and cfg.rc_weight):
        raise InputError("--nll-weight 0 leaves no likelihood term. Add token scores, or drop it.")
    if cfg.rollouts < 1 or cfg.contrast_temperature <= 0:
        raise InputError("--rollouts and --contrast-temperature must be above 0. Correct them.")
    if cfg.echo_weight and not task.chat:
        raise InputError("--echo-weight is for --arch hf_causal_lm, which can copy. Drop it.")
    if not 0 <= cfg.echo_weight < math.inf:
        raise InputError(f"--echo-weight is {cfg.echo_weight}. Give 0 or more, such as 16.")
    if not 0 < cfg.end_weight < math.inf:
        raise InputError(f"--end-weight is {cfg.end_weight}. Give more than 0, such as 2.")
    if not 0 <= cfg.label_smoothing < 1:
        raise InputError(f"--label-smoothing is {cfg.label_smoothing}. Give a share, such as 0.1.")
    if not 0 <= cfg.pair_contrast <= 10:
        raise InputError(f"--pair-contrast is {cfg.pair_contrast}. Give 0 to 10, such as 0.5.")
