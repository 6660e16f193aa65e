"""mlcl's weighted loss in transformers' `Trainer`, and in TRL's `SFTTrainer`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog.weighting.losses import weighted_nll
from mlcl_plugins.files.errors import InputError

IGNORED = -100  # transformers' label for a token that is no target
Trainer = TypeVar("Trainer")


def weighted_loss(trainer: Trainer) -> Trainer:
    """Make a trainer multiply each token's loss by the `weights` of its dataset, and return it.

    A trainer drops a column that it does not know, so this replaces its collator too.
    """
    own: Any = trainer
    own.args.remove_unused_columns = False
    own.data_collator, own.compute_loss = _collate, partial(_loss, own)
    return trainer


def _collate(rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
    """The padding is on the right, where causal attention never looks."""
    if any(len(row.get("weights", ())) != len(row.get("labels", [IGNORED])) for row in rows):
        raise InputError(
            "a record does not have a weight for each label. Write the dataset with `mlcl dialog "
            "export-weights --format tokens`, and give SFTConfig max_length=None and no packing."
        )
    return {
        name: pad_sequence([torch.as_tensor(row[name]) for row in rows], True, padding)
        for name, padding in (("input_ids", 0), ("labels", IGNORED), ("weights", 0))
    }


def _loss(
    trainer: Any,
    model: nn.Module,
    inputs: Mapping[str, Tensor],
    return_outputs: bool = False,
    num_items_in_batch: Tensor | None = None,
) -> Any:
    """For each target token of an update, as these trainers' own loss is."""
    outputs = model(input_ids=inputs["input_ids"], use_cache=False)
    labels, weights = inputs["labels"][:, 1:], inputs["weights"][:, 1:]
    is_target = labels != IGNORED
    logits = outputs.logits[:, :-1][is_target].float()
    nll = F.cross_entropy(logits, labels[is_target], reduction="none")
    loss = weighted_nll(nll, weights[is_target]) / (num_items_in_batch or len(nll))
    if num_items_in_batch and trainer.args.average_tokens_across_devices:
        loss = loss * trainer.accelerator.num_processes  # whose gradients are averaged
    return (loss, outputs) if return_outputs else loss
