"""Fuse several systems' runs, with weights chosen on the dev queries."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mlcl_plugins.clir.search.collection import read_qrels
from mlcl_plugins.clir.search.runs import choose_fusion_weights, fuse, read_run, run_lines
from mlcl_plugins.files.errors import note
from mlcl_plugins.files.writing import protect_inputs


def fuse_runs(
    systems: Sequence[tuple[str, str]], qrels: Path, *, out: Path | None
) -> Iterator[str]:
    """The lines of the fused run.

    Args:
        systems: for each, the paths of its run on dev and of its run to fuse.
        out: where the caller will put the lines, which must be no input.
    """
    protect_inputs([out], [qrels, *(path for paths in systems for path in paths)])
    dev = {path: read_run(path) for path, _ in systems}
    weights, best = choose_fusion_weights(read_qrels(qrels), dev)
    note(f"The weights {', '.join(map(str, weights))} give a dev MAP of {best:.4f}.")
    fused = fuse([read_run(path) for _, path in systems], weights)
    return run_lines((query, found.items()) for query, found in fused.items())
