"""Who may read an output: nobody who could not read what it replaces, or what it is made from."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from mlcl_plugins.files.options import PathLike

Groups = set[int | None]  # for each private input, the group that may read it, if one may

_readers: dict[Path, Groups] = {}  # by output


def made_from(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """From now on, write the outputs, and all below them, as privately as the inputs are kept."""
    groups = _groups_of(inputs)
    _readers.update({Path(output).resolve(): groups for output in filter(None, outputs)})


def narrow_umask(folder: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """`made_from`, for a command of fairseq's, which writes into `folder` by its own means."""
    target = Path(folder).resolve()
    nearest = next(filter(Path.exists, (target, *target.parents))).stat()
    group = nearest.st_gid if nearest.st_mode & stat.S_ISGID else os.getegid()  # of new files
    usual = os.umask(0o077)
    os.umask(usual | _withheld(_groups_of(inputs), group))


def set_mode(path: Path, *, output: Path, like: Path) -> None:
    """Give `path`, a part of `output`, the mode and owners of `like`, less what is private."""
    model = (like if like.exists() else path).stat()
    mode = stat.S_IMODE(model.st_mode)
    if path.stat().st_uid != model.st_uid:
        with suppress(OSError):  # only root may, and would otherwise lock the owner out
            os.chown(path, model.st_uid, -1)
    if path.stat().st_gid != model.st_gid:
        try:
            os.chown(path, -1, model.st_gid)
        except OSError:  # the rights of the old group must not pass to another
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    groups = set().union(*(_readers.get(place, ()) for place in (output, *output.parents)))
    with suppress(PermissionError):  # FAT and some network drives have no modes
        path.chmod(mode & ~_withheld(groups, path.stat().st_gid))


def _withheld(groups: Groups, group: int) -> int:
    """The rights that an output of this `group` must not give."""
    return (stat.S_IRWXO if groups else 0) | (stat.S_IRWXG if groups - {group} else 0)


def _groups_of(inputs: Iterable[PathLike | None]) -> Groups:
    return {
        status.st_gid if status.st_mode & stat.S_IRGRP else None
        for source in filter(None, inputs)
        for status in _statuses(Path(source))
        if not status.st_mode & stat.S_IROTH
    }


def _statuses(source: Path) -> Iterator[os.stat_result]:
    """Of a file, or of a folder and what is visible in it.

    The mode of a pipe says nothing of its text, nor does that of a store, which is always private.
    """
    if source.is_file():
        yield source.stat()
    for parent, folders, names in os.walk(source):
        yield os.stat(parent)
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (file.stat() for file in files if file.is_file() and file.suffix != ".sqlite")
