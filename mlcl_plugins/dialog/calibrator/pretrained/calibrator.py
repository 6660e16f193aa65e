"""D^ns, D^pt and D^pair on frozen pretrained models. A checkpoint holds the heads alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mlcl_plugins.dialog.calibrator.judge import Conversation, Judge, exchange_of
from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT, DEFAULT_PATH, ENCODERS
from mlcl_plugins.dialog.calibrator.pretrained.ceiling import ceiling
from mlcl_plugins.dialog.calibrator.pretrained.features import FeatureReader
from mlcl_plugins.dialog.calibrator.pretrained.heads import SHARES, Heads
from mlcl_plugins.dialog.calibrator.pretrained.ready import ReadyCalibrator
from mlcl_plugins.files.checkpoints import FORMAT_VERSION, read_checkpoint
from mlcl_plugins.files.store import file_digest
from mlcl_plugins.files.writing import whole_file

_TASK = "rank_calibration"  # its checkpoint is laid out as a CNN calibrator's


class PretrainedCalibrator(Judge):
    def __init__(self, read: FeatureReader, heads: Heads) -> None:
        self.read, self.heads = read, heads

    @classmethod
    def of(cls, checkpoint: dict[str, Any]) -> "PretrainedCalibrator":
        heads, stored = Heads(), checkpoint["task_state"]
        heads.load_state_dict({k.removeprefix("heads."): v for k, v in checkpoint["model"].items()})
        revisions, whole = stored.get("revisions", ()), stored.get("whole", False)
        return cls(FeatureReader(stored["encoders"], revisions=revisions, whole=whole), heads)

    def save(self, path: Path, **more: object) -> None:
        stored: dict[str, Any] = {
            "encoders": list(self.read.encoders),
            "revisions": self.read.revisions,
        }
        stored |= {"whole": self.read.whole, **more}
        checkpoint: dict[str, Any] = {
            "cfg": {"task": {"_name": _TASK}},
            "model": self.heads.state_dict(prefix="heads."),
            "task_state": {"task": _TASK, "format_version": FORMAT_VERSION, **stored},
        }
        with whole_file(path, "wb") as stream:
            torch.save(checkpoint, stream)

    @torch.inference_mode()
    def columns(self, conversations: Sequence[Conversation]) -> np.ndarray:
        exchanges = list(map(exchange_of, conversations))
        if not exchanges:
            return np.zeros((0, 3))
        inputs = torch.from_numpy(self.read(exchanges).joined())
        self.cut = self.read.cut
        return self.heads(inputs, torch.tensor(list(map(ceiling, exchanges)))).sigmoid().numpy()

    def threshold(self, share: float) -> float:
        return float(np.interp(share, SHARES, self.heads.sound))


def load_pretrained(path: Path) -> Judge | None:
    """None for a CNN's checkpoint."""
    checkpoint = read_checkpoint(path, task=_TASK)
    if "encoders" not in checkpoint["task_state"]:
        return None
    judge: Judge = PretrainedCalibrator.of(checkpoint)
    if heads := checkpoint["task_state"].get("signal_heads"):
        judge = ReadyCalibrator(judge, heads)
    judge.name, judge.identity = DEFAULT if path == DEFAULT_PATH else str(path), file_digest(path)
    return judge


def prior_for(read: FeatureReader) -> Heads | None:
    """On the ready calibrator's encoders, a fit starts from what that one knows of chat."""
    if read.encoders != ENCODERS:
        return None
    return PretrainedCalibrator.of(read_checkpoint(DEFAULT_PATH, task=_TASK)).heads
