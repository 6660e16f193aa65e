"""D^ns, D^pt and D^pair in one checkpoint."""

from dataclasses import dataclass, field

from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel, register_model
from fairseq.tasks import FairseqTask
from torch import Tensor

from mlcl_plugins.dialog.calibrator.network import RankCalibrator


@dataclass
class RankCalibratorConfig(FairseqDataclass):
    embed_dim: int = field(default=128, metadata={"help": "size of a word embedding"})
    filters: int = field(default=100, metadata={"help": "filters of each width, for each scorer"})
    dropout: float = field(
        default=0.3, metadata={"help": "dropout on features; half of it on words"}
    )


@register_model("rank_calibrator", dataclass=RankCalibratorConfig)
class RankCalibratorModel(BaseFairseqModel):
    def __init__(self, calibrator: RankCalibrator) -> None:
        super().__init__()
        self.calibrator = calibrator

    @classmethod
    def build_model(cls, cfg: RankCalibratorConfig, task: FairseqTask) -> "RankCalibratorModel":
        network = RankCalibrator(
            len(task.target_dictionary),
            dim=cfg.embed_dim,
            filters=cfg.filters,
            dropout=cfg.dropout,
            new_words_only=task.stored.get("partial_echoes", False),
            reads_history=task.history.turns > 0,
        )
        return cls(network)

    def forward(self, queries: Tensor, folds: Tensor, owners: Tensor, responses: Tensor) -> Tensor:
        return self.calibrator(self.calibrator.encode_queries(queries, folds), owners, responses)
