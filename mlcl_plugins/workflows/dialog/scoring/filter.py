"""Keep the records that a calibrator scores highest, streamed."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.dialog.weighting.baselines import best_share
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.dialog.scoring.score import Calibrator
from mlcl_plugins.workflows.dialog.scoring.scored_log import scored_records


def filter_table(
    calibrator: Path,
    pairs: Path,
    reading: Reading,
    *,
    share: float,
    by: str,
    out: Path,
    rejected: Path | None,
) -> tuple[int, int]:
    """Return how many records were kept, and of how many.

    A conversation is as good as its worst answer. Of equal scores, earlier records win.
    """
    protect_inputs([out, rejected], [calibrator, pairs])
    scored = scored_records(Calibrator(calibrator), pairs, reading)
    worst = (min((getattr(score, by) for score in scores), default=0) for _, scores in scored)
    keep = best_share(np.fromiter(worst, float), share)
    log = ChatLog(pairs, reading, quiet=True)
    with ExitStack() as stack:
        writers = {
            kept: stack.enter_context(log.table.writer(path))
            for kept, path in ((True, out), (False, rejected))
            if path
        }
        for record, kept in zip(log, keep.tolist(), strict=True):
            for row in record.rows if kept in writers else ():
                writers[kept](row)
    return int(keep.sum()), len(keep)
