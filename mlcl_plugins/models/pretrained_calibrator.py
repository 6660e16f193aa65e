"""D^ns, D^pt and D^pair on frozen pretrained models. A checkpoint holds the heads alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Optional

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel, register_model
from fairseq.tasks import FairseqTask
from torch import Tensor

from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT_PATH, ENCODERS, MULTILINGUAL
from mlcl_plugins.dialog.calibrator.pretrained.ceiling import ceiling
from mlcl_plugins.dialog.calibrator.pretrained.examples import Examples
from mlcl_plugins.dialog.calibrator.pretrained.feature_store import stored_features
from mlcl_plugins.dialog.calibrator.pretrained.features import FeatureReader, Features
from mlcl_plugins.dialog.calibrator.pretrained.fitting import Fit, fit_heads
from mlcl_plugins.dialog.calibrator.pretrained.heads import Heads
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.files.checkpoints import FORMAT_VERSION, load_plain_values
from mlcl_plugins.files.writing import whole_file
from mlcl_plugins.text.pretrained import Pretrained

ARCH = "pretrained_calibrator"
_CNN_ONLY = "it is for the CNN, --arch rank_calibrator"


@dataclass
class PretrainedCalibratorConfig(FairseqDataclass):
    encoders: str = field(
        default=",".join(ENCODERS),
        metadata={"help": "language models or sentence encoders: names or folders, with commas"},
    )
    features_path: Optional[str] = field(
        default=None, metadata={"help": "the file that keeps features; by default in --save-dir"}
    )


@register_model(ARCH, dataclass=PretrainedCalibratorConfig)
class PretrainedCalibratorModel(BaseFairseqModel):
    refused_options: ClassVar = dict.fromkeys(
        ("word_vectors", "teacher_path", "partial_echoes"), _CNN_ONLY
    )

    def __init__(
        self,
        encoders: Sequence[str],
        features_path: Path | None = None,
        revisions: Sequence[str | None] | None = None,
    ) -> None:
        """Without `revisions`, the encoders are taken as they are today."""
        super().__init__()
        if revisions is None:
            names = (MULTILINGUAL if name == "multilingual" else name for name in encoders)
            encoders, revisions = zip(*map(Pretrained.find, names), strict=True)
        self.read = FeatureReader(encoders, revisions=revisions)
        self.heads = Heads()
        self.features_path = features_path

    @classmethod
    def build_model(
        cls, cfg: PretrainedCalibratorConfig, task: FairseqTask
    ) -> "PretrainedCalibratorModel":
        """The task's state names the encoders, so that the heads meet the same features later."""
        encoders = task.stored.get("encoders")
        revisions = task.stored.get("revisions", []) if encoders else None
        features_path = Path(cfg.features_path) if cfg.features_path else None
        model = cls(encoders or cfg.encoders.split(","), features_path, revisions)
        task.stored.update(encoders=list(model.read.encoders), revisions=model.read.revisions)
        return model

    def forward(self, features: Tensor, ceilings: Tensor) -> Tensor:
        return self.heads(features, ceilings)

    @torch.inference_mode()
    def scores(self, exchanges: Sequence[Exchange], features: Features | None = None) -> Tensor:
        """(exchanges, scorers) in [0, 1]. Features that are not given are not stored either."""
        inputs = torch.from_numpy((features or self.read(exchanges)).joined())
        return self(inputs, torch.tensor(list(map(ceiling, exchanges)))).sigmoid()

    def features(self, exchanges: Sequence[Exchange]) -> Features:
        return stored_features(self.read, exchanges, self.features_path)

    def fit(self, examples: Examples, *, from_default: bool = True) -> Fit:
        """On the ready calibrator's encoders, the heads start from what it knows."""
        prior = _default_heads() if from_default and self.read.encoders == ENCODERS else None
        fit = fit_heads(examples, self.features(examples.exchanges), prior=prior)
        self.heads = fit.heads
        return fit

    def save(self, path: Path) -> None:
        """As fairseq-train would before its first update, less the vocabulary, which is unused."""
        task = "rank_calibration"
        encoders = list(self.read.encoders)
        config = {"_name": ARCH, "encoders": ",".join(encoders), "features_path": None}
        history = {"criterion_name": "MultiLevelContrastive", "optimizer_name": "FairseqAdam"}
        checkpoint = {
            "args": None,
            "cfg": {"task": {"_name": task}, "model": config},
            "model": self.state_dict(),
            "task_state": {
                "task": task,
                "format_version": FORMAT_VERSION,
                "encoders": encoders,
                "revisions": self.read.revisions,
            },
            "optimizer_history": [history | {"lr_scheduler_state": {}, "num_updates": 0}],
            "extra_state": {"train_iterator": {"epoch": 1, "iterations_in_epoch": 0}},
        }
        with whole_file(path, "wb") as stream:
            torch.save(checkpoint, stream)


def _default_heads() -> Heads:
    heads, state = Heads(), load_plain_values(DEFAULT_PATH)["model"]
    heads.load_state_dict({name.removeprefix("heads."): value for name, value in state.items()})
    return heads
