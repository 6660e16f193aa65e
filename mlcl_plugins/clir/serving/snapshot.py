"""A bundle that is whole, and stays as it is while it is read.

A bundle's files are mapped into memory, so `cp` over one of them would change it under a running
search. So it is read from a private copy. The checksums in its manifest tell a whole bundle from
one that is half old and half new.
"""

import glob
import hashlib
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import MANIFEST

CHECKSUMS = "checksums"  # in the manifest

Stamp = dict[str, tuple[int, int, int]]  # each file's inode, size and time of change

_BLOCK_BYTES = 2**20
_LARGE_BYTES = 50_000_000  # a smaller bundle is copied in less time than Python takes to start
_ATTEMPTS, _PAUSE_SECONDS = 25, 0.2


def checksums(folder: Path) -> dict[str, int]:
    return {name: _checksum(folder / name) for name in _files(folder)}


def require_whole(bundle: Path) -> None:
    for name, expected in _stored_checksums(bundle).items():
        if not (bundle / name).is_file() or _checksum(bundle / name) != expected:
            raise _not_whole(bundle / name)


def stamp(bundle: Path) -> Stamp:
    """It changes whenever a file of the bundle does, even if the copy keeps sizes and times."""
    found: Stamp = {}
    with suppress(InputError, OSError):  # it is being replaced, and the next stamp will differ
        listed = _stored_checksums(bundle)
        for name in _files(bundle):
            if name in listed or name == MANIFEST or not listed:  # and not a user's own file
                status = (bundle / name).stat()
                found[name] = status.st_ino, status.st_size, status.st_ctime_ns
    return found


@contextmanager
def snapshot(bundle: Path, *, briefly: bool = False) -> Iterator[Path]:
    """The copy is deleted on leaving. What was mapped by then stays readable, with no name.

    So not even a killed process leaves its copy behind. `briefly` says that nothing is read after
    leaving, and then a large bundle is not copied.
    """
    if briefly and sum(size for _, size, _ in stamp(bundle).values()) > _LARGE_BYTES:
        with _unchanged(bundle) as state:
            _require_whole_once(bundle, state)
            yield bundle
        return
    with tempfile.TemporaryDirectory(prefix="mlcl-") as scratch:
        copy = Path(scratch, "bundle")
        try:
            _copy_at_rest(bundle, copy)
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(bundle))) from None


class _ChangedError(InputError):
    pass


@contextmanager
def _unchanged(bundle: Path) -> Iterator[Stamp]:
    """If the bundle changes meanwhile, that is the fault, whatever came of it."""
    before = stamp(bundle)
    try:
        yield before
    finally:
        if stamp(bundle) != before:
            raise _ChangedError(f"{bundle} is being replaced. Try again when it has been copied.")


def _require_whole_once(bundle: Path, state: Stamp) -> None:
    """Checking reads every byte. So the user's cache folder names the states that have passed."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    passed = Path(cache, "mlcl", "whole-bundles", hashlib.sha256(repr(state).encode()).hexdigest())
    if not os.path.exists(passed):
        require_whole(bundle)
        with suppress(OSError):
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()


def _copy_at_rest(bundle: Path, copy: Path) -> None:
    """Try again for as long as the bundle keeps changing, up to a few seconds."""
    for _ in range(_ATTEMPTS):
        shutil.rmtree(copy, ignore_errors=True)
        with suppress(_ChangedError), _unchanged(bundle) as files:
            try:
                for name in files or [MANIFEST]:
                    _copy_file(bundle / name, copy / name)
                return require_whole(copy)
            except (InputError, FileNotFoundError):
                time.sleep(_PAUSE_SECONDS)  # for whoever is copying to go on
                raise
    raise InputError(f"{bundle} keeps changing. Try again when it has been copied.")


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(source, "rb") as original:
        try:
            with open(target, "wb") as stream:
                shutil.copyfileobj(original, stream, _BLOCK_BYTES)
        except OSError as error:
            raise InputError(
                f"{source} could not be copied to {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for the bundle."
            ) from None


def _stored_checksums(bundle: Path) -> dict[str, int]:
    """A bundle of release 0.3.0 has none."""
    try:
        return dict(read_json(bundle / MANIFEST).get(CHECKSUMS, {}))
    except (InputError, AttributeError, TypeError, ValueError):
        raise _not_whole(bundle / MANIFEST) from None


def _files(folder: Path) -> list[str]:
    """Links are followed. Hidden files, such as those that rsync is writing, are left out."""
    names = glob.glob("**", root_dir=folder, recursive=True)
    return sorted(name for name in names if (folder / name).is_file())


def _checksum(path: Path) -> int:
    checksum = 0
    with open(path, "rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _not_whole(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or damaged, or belongs to another bundle. Copy the whole bundle "
        "again, or make it anew."
    )
