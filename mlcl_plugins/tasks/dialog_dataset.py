"""Batches of query-response pairs, with the side data that belongs to each pair."""

from typing import Any

import numpy as np
import torch
from fairseq.data import FairseqDataset

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import Pairs, Ragged
from mlcl_plugins.models.likelihood import decoder_input


class SizedDataset(FairseqDataset):
    """An item is its row number, and the collater gathers whole batches from flat arrays."""

    def __init__(self, queries: Ragged, responses: Ragged | None) -> None:
        self.queries = queries
        self.responses = responses
        self.sizes = np.stack([queries.sizes, (responses or queries).sizes], axis=1)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> int:
        return int(index)

    def size(self, index: int) -> tuple[int, ...]:
        return tuple(self.sizes[index])

    def num_tokens(self, index: int) -> int:
        return int(self.sizes[index].max())

    def num_tokens_vec(self, indices: np.ndarray) -> np.ndarray:
        return self.sizes[indices].max(1)

    def filter_indices_by_size(
        self, indices: np.ndarray, limits: tuple[int, int] | None
    ) -> tuple[np.ndarray, list[int]]:
        fits = (self.sizes[indices] <= np.array(limits)).all(1)
        return indices[fits], indices[~fits].tolist()


class DialogDataset(SizedDataset):
    def __init__(
        self,
        queries: Ragged,
        responses: Ragged | None,
        *,
        keywords: Ragged | None = None,
        split: str = "",
        by_length: bool = True,
    ) -> None:
        super().__init__(queries, responses)
        self.keywords = keywords
        self.split = split
        self._by_length = by_length

    def ordered_indices(self) -> np.ndarray:
        shuffled = np.random.permutation(len(self))  # fairseq seeds this
        return shuffled[np.lexsort(self.sizes[shuffled].T)] if self._by_length else shuffled

    def collater(self, samples: list[int]) -> dict[str, Any]:
        if not samples:
            return {}
        rows = self._rows(samples)
        net_input = {
            "src_tokens": padded(self.queries, rows),
            "src_lengths": torch.from_numpy(self.queries.sizes[rows]),
        }
        batch: dict[str, Any] = {
            "id": torch.from_numpy(rows),
            "nsentences": len(rows),
            "ntokens": int((self.responses or self.queries).sizes[rows].sum()),
            "net_input": net_input,
            "target": None,
            "split": self.split,
        }
        if self.responses is not None:
            batch["target"] = padded(self.responses, rows)
            net_input["prev_output_tokens"] = decoder_input(batch["target"])
        if self.keywords is not None:
            batch["keywords"] = torch.from_numpy(self.keywords.padded(rows, fill=-1))
        return batch

    def _rows(self, samples: list[int]) -> np.ndarray:
        rows = np.array(samples)
        return rows[np.argsort(-self.queries.sizes[rows], kind="stable")]  # for fairseq's LSTM


class ConversationDataset(DialogDataset):
    """An item is a conversation. Its pairs stay together and in order, so it is read once."""

    def __init__(
        self, pairs: Pairs, conversations: list[list[int]], sizes: np.ndarray, **options: Any
    ) -> None:
        super().__init__(pairs.queries, pairs.responses, **options)
        self._conversations = conversations
        self.sizes = np.array([[sizes[rows].max()] * 2 for rows in conversations])

    def _rows(self, samples: list[int]) -> np.ndarray:
        return np.concatenate([self._conversations[sample] for sample in samples])
