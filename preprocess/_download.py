"""What the converters share: finding a corpus's files, and reporting faults."""

import http.client
import os
import shutil
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

from mlcl_plugins.files.errors import InputError, describe, note, warn
from mlcl_plugins.files.writing import whole_file, write_lines


def fetch(folder: str | Path | None, repo: str, commit: str, relative: str) -> Path:
    """A file of a GitHub repository: from a local copy (gzipped or not), or else downloaded."""
    if folder is not None:
        for name in (relative, f"{relative}.gz", relative.removesuffix(".gz")):
            if (Path(folder) / name).is_file():
                return Path(folder) / name
        raise InputError(f"{folder} has no {relative}. Give a folder laid out like {repo}.")
    url = f"https://raw.githubusercontent.com/{repo}/{commit}/{relative}"
    return download(url, Path(repo, commit, relative))


def download(url: str, name: Path) -> Path:
    """The file in the cache, where it stands beside a note of its size once it has come whole."""
    target = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mlcl", name)
    size = target.with_name(f".{target.name}.size")
    if target.is_file() and size.is_file() and size.read_bytes() == b"%d\n" % target.stat().st_size:
        return target
    note(f"downloading {url}")
    try:
        _copy(url, target)
    except (
        urllib.error.URLError,
        http.client.HTTPException,
        ConnectionError,
        TimeoutError,
    ) as error:
        is_cut = isinstance(error, http.client.IncompleteRead)
        cause = "the download was cut short" if is_cut else getattr(error, "reason", error)
        if target.is_file() and not size.exists():  # the first release noted no sizes
            warn(f"{url}: {cause}. Using {target}, which cannot be checked.")
            return target
        raise InputError(
            f"{url}: {cause}. Check the connection and run again, or give a copy with --source."
        ) from None
    write_lines(size, [str(target.stat().st_size)])
    return target


def _copy(url: str, target: Path) -> None:
    with urllib.request.urlopen(url, timeout=60) as source, whole_file(target, "wb") as out:
        shutil.copyfileobj(source, out)
        if source.length:  # bytes still owed, of which reading in pieces says nothing
            raise http.client.IncompleteRead(b"", source.length)


def run(main: Callable[[], object]) -> None:
    try:
        main()
    except (InputError, OSError) as error:
        note(describe(error))
        sys.exit(1)
