"""A digest of all that decides a stage's result. RUNs store it, so it is a stored format."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.store import file_digest

# The release that began this scheme, not the current one: an upgrade makes no stage stale.
_SCHEME = "0.2.0"


def fingerprint_of(
    command: Sequence[str], *, run: Path, inputs: Sequence[Path], earlier: Sequence[str | None]
) -> str:
    """`earlier` holds the fingerprints of the stages whose results this one uses."""
    contents = [line for source in inputs for line in _contents(source, run)]
    described = json.dumps([_SCHEME, _placeless(command, run, inputs), contents, earlier])
    return hashlib.sha256(described.encode()).hexdigest()


def require_input(source: Path) -> None:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Check the path.")
    if not (source.is_file() or source.is_dir()):
        raise InputError(f"{source} is a pipe, which a rerun cannot read. Save it first.")


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    """The files among the paths and in them, in order of name, through symbolic links."""
    visited = set()
    waiting = list(paths)[::-1]
    while waiting:
        path = waiting.pop()
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in visited:
            visited.add(path.resolve())
            waiting += sorted(path.iterdir(), reverse=True)


def _contents(source: Path, run: Path) -> list[str]:
    """A file's digest; or the name and digest of each file in a folder, leaving out RUN."""
    require_input(source)
    if source.is_file():
        return [file_digest(source)]
    files = list(files_under([source]))
    if run.resolve().is_relative_to(source.resolve()):
        files = [path for path in files if not path.resolve().is_relative_to(run.resolve())]
    return [f"{path.relative_to(source)} {file_digest(path)}" for path in files]


def _placeless(command: Sequence[str], run: Path, inputs: Sequence[Path]) -> list[str]:
    """RUN and the inputs may be moved, or spelled another way, between runs."""
    numbered = {os.path.normpath(path): f"INPUT{number}" for number, path in enumerate(inputs)}
    run_prefix = re.compile(f"^{re.escape(str(run))}(?=/|$)")
    words = map(os.path.normpath, command)
    return [numbered.get(word) or run_prefix.sub("RUN", word) for word in words]
