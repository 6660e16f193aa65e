"""What the converters share: finding a corpus's files, and reporting faults."""

import os
import shutil
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

from mlcl_plugins.files.errors import InputError, describe, note
from mlcl_plugins.files.writing import whole_file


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
    target = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mlcl", name)
    if not target.is_file():
        note(f"downloading {url}")
        try:
            with urllib.request.urlopen(url, timeout=60) as source, whole_file(target, "wb") as out:
                shutil.copyfileobj(source, out)
        except urllib.error.URLError as error:
            raise InputError(
                f"{url}: {error.reason}. Check the connection, or give a local copy with --source."
            ) from None
    return target


def run(main: Callable[[], object]) -> None:
    try:
        main()
    except (InputError, OSError) as error:
        note(describe(error))
        sys.exit(1)
