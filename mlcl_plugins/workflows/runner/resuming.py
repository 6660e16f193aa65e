"""Make a training that was cut short fit to go on."""

import itertools
import zipfile
from collections.abc import Sequence
from pathlib import Path

from mlcl_plugins.files.writing import copy_whole

BEST, LAST = "checkpoint_best.pt", "checkpoint_last.pt"


def mend_checkpoints(folder: Path) -> None:
    """fairseq copies checkpoints in place, so a kill can cut one short or leave it behind."""
    checkpoints = sorted(folder.glob("checkpoint*.pt"), key=lambda path: path.stat().st_mtime_ns)
    whole = [path for path in checkpoints if zipfile.is_zipfile(path)]
    cut = [path for path in checkpoints if path not in whole]
    for path in cut:
        # The copy's source is the checkpoint written just before it.
        if whole and path.name in (BEST, LAST):
            copy_whole(whole[-1], path)
        else:
            path.unlink()
    if whole and (cut or folder / LAST not in whole):
        copy_whole(whole[-1], folder / LAST)


def has_trained_to_the_end(command: Sequence[str], folder: Path) -> bool:
    """Resumed at its --max-update, fairseq would train one update more."""
    limits = [value for flag, value in itertools.pairwise(command) if flag == "--max-update"]
    if not limits or not (folder / LAST).exists():
        return False
    from mlcl_plugins.files.checkpoints import load_plain_values  # torch is slow to load

    history = load_plain_values(folder / LAST)["optimizer_history"]
    return history[-1]["num_updates"] >= int(limits[-1]) > 0
