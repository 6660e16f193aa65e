"""Keep the pairs that a calibrator scores highest, streamed."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from mlcl_plugins.dialog.data.pairs import open_pairs
from mlcl_plugins.dialog.weighting.baselines import best_share
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.dialog.score import Calibrator, scored_rows


def filter_table(
    calibrator: Path, pairs: Path, *, share: float, by: str, out: Path, rejected: Path | None
) -> tuple[int, int]:
    """Return how many rows were kept, and of how many. Of equal scores, earlier rows win."""
    protect_inputs([out, rejected], [calibrator, pairs])
    scored = scored_rows(Calibrator(calibrator), pairs)
    scores = np.fromiter((getattr(score, by) for _, score in scored), float)
    keep = best_share(scores, share)
    table = open_pairs(pairs, quiet=True)
    with ExitStack() as stack:
        writers = {
            kept: stack.enter_context(table.writer(path))
            for kept, path in ((True, out), (False, rejected))
            if path
        }
        for row, kept in zip(table, keep.tolist(), strict=True):
            if kept in writers:
                writers[kept](row)
    return int(keep.sum()), len(keep)
