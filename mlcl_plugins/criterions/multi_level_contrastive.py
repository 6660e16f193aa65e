"""Eq. 4 to 6: one loss for each of the three calibrators."""

from typing import Any

import torch
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from torch import Tensor

from mlcl_plugins.criterions.means import Log, log_mean
from mlcl_plugins.dialog.calibrator.losses import (
    negative_sampling_loss,
    pairwise_loss,
    pointwise_loss,
    preferences,
    teacher_loss,
)
from mlcl_plugins.dialog.calibrator.network import SCORERS
from mlcl_plugins.files.errors import InputError

_LOSSES = ("loss", *(f"{name}_loss" for name in SCORERS), "teacher_loss")
# How often each scorer, and their mean, prefers the true response to another query's.
_ACCURACIES = (*(f"{name}_accuracy" for name in SCORERS), "accuracy")


@register_criterion("multi_level_contrastive", dataclass=FairseqDataclass)
class MultiLevelContrastive(FairseqCriterion):
    def __init__(self, task: FairseqTask) -> None:
        if getattr(task, "name", None) != "rank_calibration":
            raise InputError("this criterion trains calibrators. Use --task rank_calibration.")
        super().__init__(task)

    def forward(
        self, model: BaseFairseqModel, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        logits = model(**sample["net_input"]).float()
        scores = logits.sigmoid()
        true, false = sample["sampled"].T
        better, worse = sample["ranked"].T
        unfit = torch.cat([false, sample["unfit"]])
        terms = {
            "ns_loss": negative_sampling_loss(logits[true, 0], logits[unfit, 0]),
            "pt_loss": pointwise_loss(scores[:, 1], sample["levels"].float()),
            "pair_loss": pairwise_loss(scores[better, 2], scores[worse, 2]),
        }
        if "taught" in sample:
            terms["teacher_loss"] = teacher_loss(
                logits[sample["taught_places"]], sample["taught"].float()
            )
        elif model.training and self.task.cfg.teacher_path:
            terms["teacher_loss"] = logits.new_zeros(())  # all workers must log the same keys
        loss = sum(terms.values(), logits.new_zeros(()))

        with_mean = torch.cat([scores, scores.mean(1, keepdim=True)], dim=1)
        wins = preferences(with_mean[true], with_mean[false])
        size = sample["nsentences"]
        log: Log = {name: term.detach() for name, term in {"loss": loss, **terms}.items()}
        log |= dict(zip(_ACCURACIES, wins, strict=True))
        log |= {"ntokens": sample["ntokens"], "nsentences": size, "sample_size": size}
        return loss, size, log

    @staticmethod
    def reduce_metrics(logging_outputs: list[Log]) -> None:
        for key in (*_LOSSES, *_ACCURACIES):
            log_mean(logging_outputs, key, per="nsentences")

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True
