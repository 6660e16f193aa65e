"""The user's own files in a folder."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from mlcl_plugins.files.decoding import COMPRESSED_SUFFIXES
from mlcl_plugins.files.writing import MANIFEST


def files_below(folder: Path, *, skipped: Collection[str] = ()) -> Iterator[Path]:
    """In a fixed order, without hidden ones, links to folders, or the folders that mlcl wrote.

    Folders with a name in `skipped` are not entered.
    """
    with os.scandir(folder) as entries:
        visible = sorted(entry.name for entry in entries if not entry.name.startswith("."))
    for path in (folder / name for name in visible):
        if not path.is_dir():
            yield path
        elif not (path.name in skipped or path.is_symlink() or (path / MANIFEST).exists()):
            yield from files_below(path, skipped=skipped)


def ending(path: Path) -> str:
    """`.md` for README.MD and for README.md.gz."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in COMPRESSED_SUFFIXES else name).suffix
