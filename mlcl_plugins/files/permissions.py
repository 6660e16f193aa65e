"""Who may read an output: nobody who could not read what it replaces, or what it is made from."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from mlcl_plugins.files.options import PathLike

# For each output with private inputs, the group that may read each of those. None is no group.
_readers: dict[Path, set[int | None]] = {}


def made_from(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """From now on, write the outputs, and all below them, as privately as the inputs are kept."""
    groups = {
        status.st_gid if status.st_mode & stat.S_IRGRP else None
        for source in filter(None, inputs)
        for status in _statuses(Path(source))
        if not status.st_mode & stat.S_IROTH
    }
    for output in filter(None, outputs):
        if groups:
            _readers[Path(output).resolve()] = groups
        else:
            _readers.pop(Path(output).resolve(), None)


def set_mode(path: Path, *, output: Path, like: Path) -> None:
    """Give `path`, a part of `output`, the mode and group of `like`, less what is private."""
    model = (like if like.exists() else path).stat()
    mode = stat.S_IMODE(model.st_mode)
    if path.stat().st_gid != model.st_gid:
        try:
            os.chown(path, -1, model.st_gid)
        except OSError:  # the rights of the old group must not pass to another
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    groups = set().union(*(_readers.get(place, ()) for place in (output, *output.parents)))
    if groups:
        mode &= ~stat.S_IRWXO
    if groups - {path.stat().st_gid}:
        mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # FAT and some network drives have no modes
        path.chmod(mode)


def _statuses(source: Path) -> Iterator[os.stat_result]:
    """Of a file, or of a folder and its visible files. A pipe's mode says nothing of its text."""
    if source.is_file() or source.is_dir():
        yield source.stat()
    for parent, folders, names in os.walk(source):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (file.stat() for file in files if file.is_file())
