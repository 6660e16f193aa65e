"""Keep the pairs that a calibrator scores highest, streamed."""

import gzip
import io
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from mlcl_plugins.dialog.data.pairs import open_pairs
from mlcl_plugins.dialog.weighting.baselines import best_share
from mlcl_plugins.files.writing import protect_inputs, whole_file
from mlcl_plugins.workflows.dialog.score import Calibrator, scored_rows


def filter_table(
    calibrator: Path, pairs: Path, *, share: float, by: str, out: Path, rejected: Path | None
) -> tuple[int, int]:
    """Return how many rows were kept, and of how many. Of equal scores, earlier rows win."""
    protect_inputs([out, rejected], [calibrator, pairs])
    scored = scored_rows(Calibrator(calibrator), pairs)
    scores = np.fromiter((getattr(score, by) for _, score in scored), float)
    keep = best_share(scores, share)
    table = open_pairs(pairs)
    with ExitStack() as stack:
        streams = {
            kept: _open(stack, path) for kept, path in ((True, out), (False, rejected)) if path
        }
        for stream in streams.values():
            stream.write(f"{table.header}\n" if table.header else "")
        for row, kept in zip(table, keep.tolist(), strict=True):
            if kept in streams:
                streams[kept].write(row.raw + "\n")
    return int(keep.sum()), len(keep)


def _open(stack: ExitStack, path: Path) -> IO[str]:
    if path.suffix != ".gz":
        return stack.enter_context(whole_file(path))
    zipped = gzip.GzipFile("", "wb", fileobj=stack.enter_context(whole_file(path, "wb")), mtime=0)
    return stack.enter_context(io.TextIOWrapper(zipped, "utf-8", newline="\n"))
