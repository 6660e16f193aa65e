"""A calibrator whose scores are stored as they come, so that a rerun pays for none twice."""

import os
from collections.abc import Sequence

import numpy as np

from mlcl_plugins import __version__
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.files.errors import note
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.store import Store, content_key, file_digest
from mlcl_plugins.workflows.dialog.scoring.score import Calibrator


class StoredScores:
    """A block's scores serve for as long as its text and the calibrator are the same."""

    def __init__(self, calibrator: PathLike, store: Store) -> None:
        self.calibrator, self._store = Calibrator(calibrator), store
        is_file = os.path.isfile(calibrator)
        self._identity = __version__, file_digest(calibrator) if is_file else str(calibrator)
        self._is_resuming = False

    def __call__(self, block: Sequence[Exchange]) -> np.ndarray:
        """(exchanges, scorers)"""
        key = content_key(self._identity, block)
        if not self._is_resuming and key in self._store:
            self._is_resuming = True
            note("resuming: what an earlier run scored is not scored again")
        return self._store.array(key, self._score, block)

    def _score(self, block: Sequence[Exchange]) -> np.ndarray:
        scores = self.calibrator.score(block)
        return np.array([(score.ns, score.pt, score.pair) for score in scores], np.float32)
