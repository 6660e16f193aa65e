"""Score and filter tables of pairs, streamed."""

import dataclasses
import gzip
import io
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from mlcl_plugins.dialog.data.pairs import open_pairs
from mlcl_plugins.dialog.weighting.baselines import best_share
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.tables import Row, tsv_line
from mlcl_plugins.files.writing import protect_inputs, whole_file
from mlcl_plugins.workflows.dialog.respond import Calibrator, PairScore, batched

_SCORE_COLUMNS = [field.name for field in dataclasses.fields(PairScore)]


def scored_table(calibrator: Path, pairs: Path) -> Iterator[str]:
    """TSV lines. A first pass finds every column, and any fault before a line is printed."""
    names = dict.fromkeys(name for row in _rows(pairs) for name in row.fields)
    kept = [name for name in names if name not in _SCORE_COLUMNS]
    scored = _scored_rows(Calibrator(calibrator), pairs)
    yield tsv_line(kept + _SCORE_COLUMNS)
    for row, score in scored:
        numbers = [f"{value:.6f}" for value in dataclasses.astuple(score)]
        yield tsv_line([row.fields.get(name, "") for name in kept] + numbers)


def filter_table(
    calibrator: Path, pairs: Path, *, share: float, by: str, out: Path, rejected: Path | None
) -> tuple[int, int]:
    """Return how many rows were kept, and of how many. Of equal scores, earlier rows win."""
    protect_inputs([out, rejected], [calibrator, pairs])
    scored = _scored_rows(Calibrator(calibrator), pairs)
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


def _scored_rows(calibrator: Calibrator, pairs: Path) -> Iterator[tuple[Row, PairScore]]:
    for rows in batched(_rows(pairs), 4096):
        scores = calibrator.score((row.cells["query"], row.cells["response"]) for row in rows)
        yield from zip(rows, scores, strict=True)


def _rows(pairs: Path) -> Iterator[Row]:
    if str(pairs) == "-" or pairs.is_fifo():
        raise InputError(f"{pairs} is a pipe, and the table is read twice. Save it to a file.")
    row = None
    for row in open_pairs(pairs):
        yield row
    if row is None:
        raise InputError(f"{pairs} has a header and no pairs. Add some.")
