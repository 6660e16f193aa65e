"""Batches of sentences as padded tensors."""

import numpy as np
import torch
from torch import Tensor

from mlcl_plugins.dialog.data.tokens import Pairs, Ragged


def padded(
    sentences: Ragged, rows: np.ndarray | None = None, *, device: torch.device | None = None
) -> Tensor:
    """(rows, longest) token ids, padded on the right. By default, of all the sentences."""
    rows = np.arange(len(sentences)) if rows is None else rows
    return torch.as_tensor(sentences.padded(rows), device=device)


def on_device(pairs: Pairs, rows: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """The queries and the responses of these rows, padded."""
    return padded(pairs.queries, rows, device=device), padded(pairs.responses, rows, device=device)
