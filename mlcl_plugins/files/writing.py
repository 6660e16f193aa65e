"""The one way out: outputs appear whole or not at all, and never replace what is not ours."""

import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from mlcl_plugins.files.decoding import COMPRESSED_SUFFIXES
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike, read_json

MANIFEST = "mlcl.json"
LOCK = ".mlcl.lock"
RUN_KIND = "recipe results"


def protect_inputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is an input, holds one, or is named twice."""
    sources = [Path(path) for path in inputs if path]
    seen: set[Path] = set()
    for output in (Path(path) for path in outputs if path):
        target = output.resolve()
        if target in seen:
            raise InputError(f"{output} is named for two outputs. Give each its own path.")
        seen.add(target)
        for source in sources:
            if source.resolve().is_relative_to(target):
                raise InputError(
                    f"writing {output} would overwrite the input {source}. Choose another path."
                )


@contextmanager
def whole_file(path: PathLike, mode: str = "w") -> Iterator[IO[Any]]:
    """Write UTF-8 text (or bytes, with mode "wb") beside `path`, then rename it into place."""
    target = Path(path)
    options: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": "\n"}
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give the path of a file to write.")
    if target.exists() and not target.is_file():  # such as a pipe, which must stay one
        with open(target, mode, **options) as stream:
            yield stream
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    try:
        with open(partial, mode, **options) as stream:
            yield stream
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_text(path: Path) -> Iterator[IO[str]]:
    """`whole_file`, compressed if the name ends in .gz, .bz2, .xz or .zst."""
    if path.suffix not in COMPRESSED_SUFFIXES:
        with whole_file(path) as stream:
            yield stream
        return
    with whole_file(path, "wb") as file:
        packed = xopen(file, "wb", compresslevel=6, threads=0, format=path.suffix[1:])
        with io.TextIOWrapper(packed, "utf-8", newline="\n") as stream:
            yield stream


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
    """Yield a scratch folder and its manifest to fill; on success the folder becomes `path`.

    An existing folder is replaced only if it is empty or its manifest names the same kind.
    """
    target = Path(path).resolve()
    require_own_folder(path, kind=kind)
    partial = target.with_name(f".{target.name}.partial")
    replaced = target.with_name(f".{target.name}.replaced")
    for leftover in (partial, replaced):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir(parents=True)
    manifest: dict[str, Any] = {"kind": kind, "format_version": version}
    try:
        yield partial, manifest
        write_json(partial / MANIFEST, manifest)
        if target.exists():
            target.rename(replaced)
        partial.rename(target)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def require_own_folder(path: PathLike, *, kind: str) -> None:
    """Pass if `path` is absent, an empty folder, or a folder of this kind."""
    folder = Path(path)
    unfinished = {folder / f".{MANIFEST}.partial", folder / LOCK}
    if not folder.exists() or (folder.is_dir() and set(folder.iterdir()) <= unfinished):
        return
    if _manifest(folder).get("kind") != kind:
        raise InputError(
            f"{path} exists and is not a folder of {kind} that mlcl made. "
            "Choose another path, or remove it yourself."
        )


def claim_folder(path: PathLike, *, kind: str, **if_new: object) -> dict[str, Any]:
    """Make or reopen a folder whose files are written one by one, and return its manifest."""
    require_own_folder(path, kind=kind)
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
    content = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else {}
    return content if isinstance(content, dict) else {}
