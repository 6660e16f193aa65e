"""The `structured_svm` and `listwise_retrieval` criteria, for the `clir_tuning` task."""

from dataclasses import dataclass, field
from typing import Any

from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.logging import metrics
from torch import Tensor

from mlcl_plugins.files.errors import InputError

_LOSSES: Any = ChoiceEnum(["svm", "ramp"])


class _RetrievalCriterion(FairseqCriterion):
    searches_with_posterior: bool

    def __init__(self, cfg: Any, task: Any) -> None:
        super().__init__(task)
        if not hasattr(task, "terms"):
            raise InputError("this criterion needs --task clir_tuning and --arch clir_linear.")
        self.cfg = cfg

    def loss(self, model: Any, queries: Any) -> Tensor:
        raise NotImplementedError

    def forward(self, model: Any, sample: dict, reduce: bool = True) -> tuple[Tensor, int, dict]:
        loss, size = self.loss(model, sample["queries"]), sample["nsentences"]
        logged = {"loss": loss.item(), "ntokens": sample["ntokens"], "nsentences": size}
        return loss, size, logged

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict]) -> None:
        count = sum(logged.get("nsentences", 0) for logged in logging_outputs)
        total = sum(logged.get("loss", 0) for logged in logging_outputs)
        metrics.log_scalar("loss", total / max(count, 1), count, round=3)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


@dataclass
class StructuredSvmConfig(FairseqDataclass):
    loss: _LOSSES = field(default="ramp", metadata={"help": "fear against the oracle, or hope"})
    penalty_scale: float = field(
        default=4.0, metadata={"help": "how much the proxy counts beside the model's score"}
    )
    word_penalty: float = field(
        default=0.15,
        metadata={"help": "taken from the proxy for each term; at 0, a wrong word costs nothing"},
    )


@register_criterion("structured_svm", dataclass=StructuredSvmConfig)
class StructuredSvm(_RetrievalCriterion):
    searches_with_posterior = False

    def loss(self, model: Any, queries: Any) -> Tensor:
        from mlcl_plugins.clir.tuning.losses import structured_loss

        gains = self.task.data.proxy.gains(queries.batch, queries.judged, self.cfg.word_penalty)
        gains *= self.cfg.penalty_scale
        return structured_loss(model()[0], queries.batch, gains, ramp=self.cfg.loss == "ramp")


@dataclass
class ListwiseRetrievalConfig(FairseqDataclass):
    negatives: int = field(
        default=100, metadata={"help": "how many of the current top results to learn against"}
    )


@register_criterion("listwise_retrieval", dataclass=ListwiseRetrievalConfig)
class ListwiseRetrieval(_RetrievalCriterion):
    searches_with_posterior = True

    def loss(self, model: Any, queries: Any) -> Tensor:
        from mlcl_plugins.clir.tuning.losses import contenders, expected_terms, listwise_loss

        weights, importance = model()
        batch, judged = queries.batch, queries.judged
        terms = expected_terms(weights, batch) * model.term_factors(importance, batch)
        documents = contenders(batch, terms.detach().numpy(), judged, self.cfg.negatives)
        return listwise_loss(terms, batch, judged, documents)
