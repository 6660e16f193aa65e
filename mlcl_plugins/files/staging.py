"""Where an output is made before it takes its place: a private folder beside it, with a lock."""

import ctypes
import fcntl
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.options import PathLike

_LOCK, _NEW, _OLD = ".lock", "new", "old"
_WRITING = "writing"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # see renameat2(2); macOS's RENAME_SWAP is 2 as well


def descriptor_of(path: PathLike) -> int | None:
    """The open file that a name such as /dev/stdout stands for."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path)):
        return int(numbered[1])
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


def is_stream(path: PathLike) -> bool:
    """Standard output, a pipe or a device: it is written to, and never replaced."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or descriptor_of(path) is not None


@contextmanager
def work_folder(output: PathLike, purpose: str, *, wait: bool = False) -> Iterator[Path]:
    """The folder `.OUTPUT.PURPOSE`, which only this user can open and only this writer holds.

    What is left in it is there the next time, and an empty one is removed. A second writer is
    refused, or waits. The system releases the lock when its process dies.
    """
    if is_stream(output):
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
        return
    folder = _beside(output, purpose)
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = _lock(folder, wait=wait)
    except BlockingIOError:
        raise InputError(
            f"another process is writing {output}. Wait for it, or choose another path."
        ) from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
            folder.rmdir()
        os.close(lock)


@contextmanager
def staged(output: PathLike, *, wait: bool = False) -> Iterator[Path]:
    """A private path to make the new `output` at. Whatever is there at the end is deleted."""
    with work_folder(output, _WRITING, wait=wait) as folder:
        _tidy(folder, output)  # after a writer that was killed
        try:
            yield folder / _NEW
        finally:
            _tidy(folder, output)


def swap_in(new: Path, target: Path) -> None:
    """Put the staged folder `new` in place, in one step where the file system can."""
    if not target.exists():
        new.rename(target)
    elif not _exchange(new, target):
        target.rename(new.with_name(_OLD))
        new.rename(target)


def recover(output: PathLike) -> None:
    """Bring back a folder whose writer was killed between the two renames of `swap_in`."""
    if not os.path.exists(output) and os.path.exists(_beside(output, _WRITING) / _OLD):
        with staged(output, wait=True):
            pass


def _beside(output: PathLike, purpose: str) -> Path:
    target = Path(output).resolve()
    return target.with_name(f".{target.name}.{purpose}")


def _lock(folder: Path, *, wait: bool) -> int:
    """The last holder deletes the lock's file, so a lock counts only if its file is still there."""
    while True:
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        if folder.is_symlink():
            raise InputError(f"{folder} is a link, where mlcl keeps unfinished work. Remove it.")
        try:
            lock = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(lock), os.stat(folder / _LOCK)):
                    return lock
        except BaseException:
            os.close(lock)
            raise
        os.close(lock)


def _tidy(folder: Path, output: PathLike) -> None:
    target = Path(output).resolve()
    if (folder / _OLD).exists() and not target.exists():
        (folder / _OLD).rename(target)
    for leftover in (folder / _NEW, folder / _OLD):
        if leftover.is_dir():
            for inner, _, _ in os.walk(leftover):
                with suppress(PermissionError):
                    os.chmod(inner, 0o700)  # the folder that was replaced may be read-only
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink(missing_ok=True)


def _exchange(first: Path, second: Path) -> bool:
    """False where the system or the file system, such as NFS, has no atomic exchange."""
    system, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        return system.renamex_np(one, other, _RENAME_EXCHANGE) == 0
    if not hasattr(system, "renameat2"):
        return False
    return system.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE) == 0
