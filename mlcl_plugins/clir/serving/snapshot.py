"""The private copy of a bundle that is searched in its place.

A bundle's files are mapped into memory, so `cp` over one of them would change it under a running
search. The copy is checked against the checksums in the manifest, which tells a whole bundle
from one that is half old and half new.
"""

import glob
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

Stamp = dict[str, tuple[int, int, int]]

_BLOCK_BYTES = 2**20
_ATTEMPTS, _PAUSE_SECONDS = 25, 0.2


def checksums(folder: Path) -> dict[str, int]:
    return {name: _checksum(folder / name) for name in _files(folder)}


def stamp(folder: Path) -> Stamp:
    """It changes whenever a file in the folder does, even if the copy keeps sizes and times."""
    found: Stamp = {}
    with suppress(OSError):  # the folder is being replaced, and the next stamp will differ
        for name in _files(folder):
            status = (folder / name).stat()
            found[name] = status.st_ino, status.st_size, status.st_ctime_ns
    return found


@contextmanager
def snapshot(bundle: Path) -> Iterator[Path]:
    """The copy is deleted on leaving. What was mapped by then stays readable, with no name.

    So not even a killed process leaves its copy behind.
    """
    with tempfile.TemporaryDirectory(prefix="mlcl-") as scratch:
        copy = Path(scratch, "bundle")
        _copy_at_rest(bundle, copy)
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(bundle))) from None


def _copy_at_rest(bundle: Path, copy: Path) -> None:
    """Try again for as long as the bundle keeps changing, up to a few seconds."""
    for _ in range(_ATTEMPTS):
        before = stamp(bundle)
        shutil.rmtree(copy, ignore_errors=True)
        try:
            is_checked = _copy(bundle, copy, list(before))
            if is_checked or stamp(bundle) == before:
                return
        except (InputError, FileNotFoundError):
            time.sleep(_PAUSE_SECONDS)
            if stamp(bundle) == before:
                raise
    raise InputError(f"{bundle} keeps changing. Try again when it has been copied.")


def _copy(bundle: Path, copy: Path, present: list[str]) -> bool:
    """Whether there were checksums to check."""
    _copy_file(bundle / MANIFEST, copy / MANIFEST)
    try:
        expected = read_json(copy / MANIFEST).get(CHECKSUMS)
    except InputError:
        raise _not_whole(bundle / MANIFEST) from None
    for name in expected or present:
        if name not in present:
            raise _not_whole(bundle / name)
        _copy_file(bundle / name, copy / name)
        if expected and _checksum(copy / name) != expected[name]:
            raise _not_whole(bundle / name)
    return bool(expected)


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
