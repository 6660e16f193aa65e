"""The one way out: outputs appear whole or not at all, and never replace what is not ours."""

import errno
import io
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from mlcl_plugins.files.decoding import COMPRESSED_SUFFIXES
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.ownership import carry_over, files_in, own_files
from mlcl_plugins.files.permissions import made_from, set_mode
from mlcl_plugins.files.reading import PathLike, read_json
from mlcl_plugins.files.staging import descriptor_of, is_stream, recover, staged, swap_in

MANIFEST = "mlcl.json"
LOCK = ".mlcl.lock"
RUN_KIND = "recipe results"

_FILES = "files"  # in a manifest, the paths of what mlcl wrote in the folder
_COPIED_PARTS = ("index", "translator", "data/index", "data/translator")  # into data and bundles
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def protect_inputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is an input, holds one, would be copied with one, or is named twice.

    What is then written to the outputs is as private as the inputs are.
    """
    sources, targets = ([Path(path) for path in paths if path] for paths in (inputs, outputs))
    for path in (*sources, *targets):
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()  # a link that leads to itself would make `resolve` crash
    copied_parts = [path / part for path in sources if path.is_dir() for part in _COPIED_PARTS]
    seen: set[Path] = set()
    for output in targets:
        if is_stream(output) and not output.is_file():
            continue
        target = output.resolve()
        if target in seen:
            raise InputError(f"{output} is named for two outputs. Give each its own path.")
        seen.add(target)
        for source in sources:
            if source.resolve().is_relative_to(target):
                raise InputError(
                    f"writing {output} would overwrite the input {source}. Choose another path."
                )
        for copied in copied_parts:
            if copied.resolve() in target.parents and kind_of(copied):
                raise InputError(
                    f"{output} lies inside {copied}, which mlcl copies as a whole. "
                    "Choose another path."
                )
    made_from(seen, sources)


@contextmanager
def whole_file(path: PathLike, mode: str = "w") -> Iterator[IO[Any]]:
    """Write UTF-8 text (or bytes, with mode "wb") in private, then rename it to `path`.

    A second writer of the same path is refused.
    """
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give the path of a file to write.")
    if is_stream(path):
        sys.stdout.flush()
        descriptor = descriptor_of(path)  # opening its name anew would empty a file behind `>>`
        with _open(os.dup(descriptor) if descriptor else path, mode, output=path) as stream:
            yield stream
        return
    target = Path(path).resolve()
    with _faults_named(path), staged(path) as new:
        with _open(new, mode, output=path) as stream:
            yield stream
        set_mode(new, output=target, like=target)
        os.replace(new, target)


@contextmanager
def whole_compressed(path: Path) -> Iterator[IO[bytes]]:
    """`whole_file` for bytes, which are compressed if the name ends in .gz, .bz2, .xz or .zst."""
    with whole_file(path, "wb") as file:
        if path.suffix in COMPRESSED_SUFFIXES:
            file = xopen(file, "wb", compresslevel=6, threads=0, format=path.suffix[1:])
        with file:
            yield file


class _OutputFile(io.FileIO):
    """Says which output a write failed for, since a command may have several open."""

    output: PathLike

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = str(self.output)
            raise


def _open(file: PathLike | int, mode: str, *, output: PathLike) -> IO[Any]:
    raw = _OutputFile(file, "w")
    raw.output = output
    stream = io.BufferedWriter(raw)
    return stream if "b" in mode else io.TextIOWrapper(stream, "utf-8", newline="\n")


@contextmanager
def _faults_named(output: PathLike) -> Iterator[None]:
    """Name the output where the system names no file, or a hidden one of ours."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in _NO_ROOM or "requested and" in str(error)  # NumPy's words
        hidden = f"/.{Path(output).resolve().name}.writing"
        if (is_full and not error.filename) or hidden in str(error.filename):
            raise OSError(error.errno, error.strerror or str(error), str(output)) from None
        raise


def write_lines(path: PathLike, lines: Iterable[str]) -> None:
    with whole_file(path) as stream:
        stream.writelines(line + "\n" for line in lines)


def copy_whole(source: PathLike, target: PathLike) -> None:
    with open(source, "rb") as original, whole_file(target, "wb") as copy:
        shutil.copyfileobj(original, copy)


def write_json(path: PathLike, content: Any) -> None:
    write_lines(path, [json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)])


@contextmanager
def whole_folder(path: PathLike, *, kind: str, version: int) -> Iterator[tuple[Path, dict]]:
    """Yield a private folder and its manifest to fill; on success the folder becomes `path`.

    An existing folder is replaced only if it is empty or its manifest names the same kind.
    What the user has put in it stays.
    """
    target = Path(path).resolve()
    require_own_folder(path, kind=kind)
    with _faults_named(path), staged(path) as new:
        new.mkdir()
        manifest: dict[str, Any] = {"kind": kind, "format_version": version}
        yield new, manifest
        write_json(new / MANIFEST, manifest | {_FILES: [MANIFEST, *files_in(new)]})
        set_mode(new / MANIFEST, output=target, like=target / MANIFEST)
        set_mode(new, output=target, like=target)
        new.chmod(new.stat().st_mode | 0o700)  # or it could be neither filled nor moved
        for part in new.rglob("*"):
            set_mode(part, output=target, like=new if part.is_dir() else new / MANIFEST)
        require_own_folder(path, kind=kind)  # it may have appeared in the meantime
        if target.exists():
            listed = _stored_manifest(target).get(_FILES)
            carry_over(target, new, ours=own_files(target, new, kind=kind, listed=listed))
        swap_in(new, target)


def require_own_folder(path: PathLike, *, kind: str) -> None:
    """Pass if `path` is absent, an empty folder, or a folder of this kind."""
    folder = Path(path)
    recover(folder)
    if not folder.exists():
        return
    if folder.is_dir() and all(name.startswith(".mlcl.") for name in os.listdir(folder)):
        return  # a lock, or a manifest that was never finished
    if _manifest(folder).get("kind") != kind:
        raise InputError(
            f"{path} exists and is not a folder of {kind} that mlcl made. "
            "Choose another path, or remove it yourself."
        )


def claim_folder(path: PathLike, *, kind: str, **if_new: object) -> dict[str, Any]:
    """Make or reopen a folder whose files are written one by one, and return its manifest."""
    require_own_folder(path, kind=kind)
    folder = Path(path).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    set_mode(folder, output=folder, like=folder)
    if not Path(path, MANIFEST).exists():
        write_json(Path(path, MANIFEST), {"kind": kind, "format_version": 1, **if_new})
    return _manifest(Path(path))


def kind_of(folder: PathLike) -> str | None:
    return _manifest(Path(folder)).get("kind")


def read_manifest(path: PathLike, *, kind: str, version: int, made_by: str) -> dict[str, Any]:
    """The manifest of a folder written by `whole_folder`; `version` is the newest we know."""
    manifest = _manifest(Path(path))
    if manifest.get("kind") != kind:
        raise InputError(f"{path} is not a folder of {kind}. Make one with `{made_by}`.")
    require_known_version(path, manifest.get("format_version"), newest=version)
    return manifest


def require_known_version(path: PathLike, found: object, *, newest: int) -> None:
    if not isinstance(found, int) or found > newest:
        raise InputError(
            f"{path} has format version {found}, and this mlcl reads up to {newest}. Upgrade mlcl."
        )


def _manifest(folder: Path) -> dict[str, Any]:
    return {key: value for key, value in _stored_manifest(folder).items() if key != _FILES}


def _stored_manifest(folder: Path) -> dict[str, Any]:
    recover(folder)
    content = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else {}
    return content if isinstance(content, dict) else {}
