"""The `structured_svm` and `listwise_retrieval` criteria, for the `clir_tuning` task."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.tasks import FairseqTask
from torch import Tensor

from mlcl_plugins.criterions.means import Log, log_mean
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.models.clir_linear import ClirLinear

if TYPE_CHECKING:  # this loads numba, which the other tasks should not wait for
    from mlcl_plugins.clir.tuning.queries import Batch, Judgements

_LOSSES: Any = ChoiceEnum(["svm", "ramp"])


class _RetrievalCriterion(FairseqCriterion):
    searches_with_posterior: bool

    def __init__(self, cfg: FairseqDataclass, task: FairseqTask) -> None:
        super().__init__(task)
        if not hasattr(task, "terms"):
            raise InputError("this criterion needs --task clir_tuning and --arch clir_linear.")
        self.cfg = cfg

    def loss(self, model: ClirLinear, batch: "Batch", judged: "list[Judgements]") -> Tensor:
        raise NotImplementedError

    def forward(
        self, model: ClirLinear, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        queries, size = sample["queries"], sample["nsentences"]
        loss = self.loss(model, queries.batch, queries.judged)
        logged = {"loss": loss.item(), "ntokens": sample["ntokens"], "nsentences": size}
        return loss, size, logged

    @staticmethod
    def reduce_metrics(logging_outputs: list[Log]) -> None:
        log_mean(logging_outputs, "loss", per="nsentences")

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
    rival_penalty: float = field(
        default=0.0,
        metadata={
            "help": "and this much of its mean BM25 in the documents that outrank the right one"
        },
    )


@register_criterion("structured_svm", dataclass=StructuredSvmConfig)
class StructuredSvm(_RetrievalCriterion):
    searches_with_posterior = False

    def loss(self, model: ClirLinear, batch: "Batch", judged: "list[Judgements]") -> Tensor:
        from mlcl_plugins.clir.forest.programme import edge_scores
        from mlcl_plugins.clir.tuning.losses import structured_loss
        from mlcl_plugins.clir.tuning.proxy import find_rivals

        gains = self.task.data.proxy.gains(batch, judged, self.cfg.word_penalty)
        (weights, _), query_weights = model(), None
        if self.cfg.rival_penalty:
            rivals = find_rivals(batch, edge_scores(batch.forest, weights.detach().numpy()), judged)
            gains -= self.cfg.rival_penalty * rivals.gains
            # The measures are decided at the top, which a document far down will not reach.
            query_weights = rivals.ranks**-0.5
        gains *= self.cfg.penalty_scale
        is_ramp = self.cfg.loss == "ramp"
        return structured_loss(weights, batch, gains, ramp=is_ramp, query_weights=query_weights)


@dataclass
class ListwiseRetrievalConfig(FairseqDataclass):
    negatives: int = field(
        default=100, metadata={"help": "how many of the current top results to learn against"}
    )


@register_criterion("listwise_retrieval", dataclass=ListwiseRetrievalConfig)
class ListwiseRetrieval(_RetrievalCriterion):
    searches_with_posterior = True

    def loss(self, model: ClirLinear, batch: "Batch", judged: "list[Judgements]") -> Tensor:
        from mlcl_plugins.clir.tuning import losses
        from mlcl_plugins.clir.tuning.queries import MAX_TERMS

        weights, importance = model()
        scoring = model.scoring(importance)
        counts, groups = losses.expected_terms(weights, batch)
        terms = losses.term_weights(counts, groups, scoring) * model.term_factors(importance, batch)
        queries = batch.queries(terms.detach().numpy(), MAX_TERMS, groups, batch.index.scoring)
        documents = losses.documents_to_rank(batch.index, queries, judged, self.cfg.negatives)
        return losses.listwise_loss(terms, groups, scoring, batch, judged, documents)
