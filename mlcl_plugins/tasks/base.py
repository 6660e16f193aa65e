"""What all our tasks share: one data folder, and one message when training goes wrong."""

import math
from dataclasses import dataclass

from fairseq.dataclass import FairseqDataclass
from fairseq.logging.meters import MetersDict
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from omegaconf import II

from mlcl_plugins.files.errors import InputError


@dataclass
class TaskConfig(FairseqDataclass):
    train_subset: str = II("dataset.train_subset")
    best_checkpoint_metric: str = II("checkpoint.best_checkpoint_metric")


class Task(FairseqTask):
    @property
    def train_split(self) -> str:
        outside_fairseq = self.cfg.train_subset == TaskConfig.train_subset  # still a reference
        return "train" if outside_fairseq else self.cfg.train_subset

    def has_sharded_data(self, split: str) -> bool:
        return False

    def divergence(self, update: int) -> InputError:
        """The hook raises this for a gradient that is not finite."""
        return InputError(
            f"training diverged at update {update}: the loss or its gradient is NaN or infinite. "
            "Lower --lr or add --clip-norm, and train again in a new --save-dir."
        )

    def lack_of_memory(self, update: int) -> InputError:
        """The hook raises this for a batch that does not fit on the GPU."""
        return InputError(
            f"the GPU ran out of memory at update {update}. Halve --batch-size or --max-tokens, "
            "and double --update-freq to keep the size of an update. A pretrained model needs "
            "less with --precision bf16 and --criterion token_calibrated_nll."
        )

    def post_validate(
        self, model: BaseFairseqModel, stats: dict[str, float], meters: MetersDict
    ) -> None:
        """fairseq-train calls this before it saves a checkpoint."""
        if not math.isfinite(stats.get("loss", 0)):
            raise self.divergence(int(stats["num_updates"]))
        if self.cfg.best_checkpoint_metric not in stats:
            raise InputError(
                f"--best-checkpoint-metric is {self.cfg.best_checkpoint_metric}, which validation "
                f"does not report. Give one of {', '.join(stats)}."
            )
