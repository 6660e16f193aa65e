"""The command that trains, and for a dialogue model its length and learning rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlcl_plugins.dialog.data.exact import TOKENS_SUFFIX, exact_pairs
from mlcl_plugins.dialog.data.turns import conversations
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines

GENERATE_ALONE = ("--user-dir", "mlcl_plugins", "--num-workers", 0, "--distributed-world-size", 1)


def fairseq_train(data: Path, workers: int) -> list[object]:
    """The start of the command that trains on this many workers, on GPUs if there are any."""
    command: list[object] = ["fairseq-train", data, "--distributed-world-size", workers]
    if workers > 1:
        launcher = f"torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node {workers}"
        command = [*launcher.split(), "--no-python", *command, "--ddp-backend", "legacy_ddp"]
        gpus = _count_gpus()
        if 0 < gpus < workers:
            raise InputError(f"--workers is {workers}, with {gpus} GPUs. Lower it.")
        if not gpus:
            command += ["--cpu", "--distributed-backend", "gloo"]
    return [*command, "--user-dir", "mlcl_plugins", "--log-format", "simple", "--num-workers", 0]


def _count_gpus() -> int:
    import torch  # slow to load

    return torch.cuda.device_count()


@dataclass(frozen=True)
class Schedule:
    """The rate is `stepped` down by 0.9 each epoch, as in the paper, or else annealed to nearly 0,
    so that the last batches leave no mark of their own."""

    epochs: float
    rate: float
    stepped: bool
    batch_size: int  # on each worker
    workers: int
    update_freq: Sequence[int] = (1,)  # batches in an update, by epoch; the last one stays
    max_tokens: int | None = None  # in a batch, with padding
    by_conversation: bool = False  # a batch counts these, and not pairs

    def in_conversations(self, data: Path) -> "Schedule":
        """With as many conversations in a batch as have about `batch_size` answers."""
        runs = conversations(exact_pairs(data, "train"))
        size = round(self.batch_size * len(runs) / sum(map(len, runs)))
        return replace(self, batch_size=max(size, 1))

    def updates(self, data: Path) -> int:
        batches = math.ceil(self._batches(data) / self.workers)
        *first, usual = (math.ceil(batches / frequency) for frequency in self.update_freq)
        updates, left = 0.0, self.epochs
        for in_epoch in first:
            updates += min(left, 1) * in_epoch
            left = max(left - 1, 0)
        return math.ceil(updates + left * usual)

    def _batches(self, data: Path) -> int:
        sizes = self._widths(data)
        if not self.max_tokens:
            return math.ceil(len(sizes) / self.batch_size)
        import numpy as np
        from fairseq.data.data_utils import batch_by_size  # slow to load

        widths = np.array(sizes).clip(max=self.max_tokens)
        limits = {"max_tokens": self.max_tokens, "max_sentences": self.batch_size}
        return len(batch_by_size(np.arange(len(widths)), None, widths, **limits))

    def _widths(self, data: Path) -> list[int]:
        """The tokens of each item, in an order like that of training."""
        if self.by_conversation:
            tokens = list(map(int, read_lines(data / f"train.{TOKENS_SUFFIX}")))
            return [tokens[rows[-1]] for rows in conversations(exact_pairs(data, "train"))]
        sides = zip(_sizes(data / "train.response"), _sizes(data / "train.query"), strict=True)
        return list(map(max, sorted(sides)))

    def train_options(self, data: Path) -> list[str]:
        updates = self.updates(data)
        length = (
            f"--lr {self.rate} --max-update {updates} --batch-size {self.batch_size} "
            "--required-batch-size-multiple 1 --log-interval 200 --no-epoch-checkpoints"
        )
        if self.stepped:
            decay = "fixed --force-anneal 2 --lr-shrink 0.9"
        else:
            decay = f"polynomial_decay --total-num-update {updates} --end-learning-rate 1e-5"
        optimizer = ["--optimizer", "adam", "--adam-betas", "(0.9, 0.98)"]
        return [*optimizer, *length.split(), "--lr-scheduler", *decay.split()]


def _sizes(path: Path) -> list[int]:
    """The tokens of each line, with its end mark."""
    with open(path, "rb") as lines:
        return [len(line.split()) + 1 for line in lines]
