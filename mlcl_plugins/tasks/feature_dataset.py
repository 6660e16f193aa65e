"""Batches of stored features, for the pretrained calibrator."""

from typing import Any

import numpy as np
import torch
from fairseq.data import FairseqDataset

from mlcl_plugins.dialog.calibrator.pretrained.ceiling import ceiling
from mlcl_plugins.dialog.calibrator.pretrained.examples import Examples
from mlcl_plugins.dialog.calibrator.pretrained.features import Features


class FeatureDataset(FairseqDataset):
    """An item is a given pair. Its batch holds every example that it is compared with."""

    def __init__(self, examples: Examples, features: Features) -> None:
        self._examples = examples
        self._features = torch.from_numpy(features.joined())
        self._ceilings = torch.tensor([ceiling(exchange) for exchange in examples.exchanges])

    def __len__(self) -> int:
        return int(self._examples.owners.max()) + 1

    def __getitem__(self, index: int) -> int:
        return int(index)

    def size(self, index: int) -> int:
        return 1

    def num_tokens(self, index: int) -> int:
        return 1

    def ordered_indices(self) -> np.ndarray:
        return np.random.permutation(len(self))  # fairseq seeds this

    def collater(self, samples: list[int]) -> dict[str, Any]:
        if not samples:
            return {}
        examples = self._examples
        owned = np.isin(examples.owners, samples)
        sampled, ranked = (both[owned[both[:, 0]]] for both in (examples.sampled, examples.ranked))
        rows = np.union1d(np.flatnonzero(owned), ranked)
        return {
            "id": torch.tensor(samples),
            "nsentences": len(samples),
            "ntokens": len(rows),
            "net_input": {"features": self._features[rows], "ceilings": self._ceilings[rows]},
            "levels": torch.from_numpy(np.where(owned, examples.levels, np.nan)[rows]).float(),
            "sampled": torch.from_numpy(rows.searchsorted(sampled)),
            "ranked": torch.from_numpy(rows.searchsorted(ranked)),
        }
