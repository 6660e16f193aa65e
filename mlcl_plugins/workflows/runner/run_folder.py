"""RUN as a whole: whose it is, who works in it now, and what it keeps."""

import itertools
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.permissions import made_from
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import (
    LOCK,
    MANIFEST,
    RUN_KIND,
    claim_folder,
    copy_whole,
    require_known_version,
    require_own_folder,
    write_json,
    write_lines,
)
from mlcl_plugins.workflows.runner.records import FOLDER

VERSION = 2
_PATIENCE = 3  # seconds: a recipe that was just killed holds the lock until its processes end


@contextmanager
def working_in(
    run: Path, *, family: str, recipe: str, inputs: Sequence[Path], pid: int
) -> Iterator[None]:
    """Hold RUN's lock. The system releases it with the process, so it is never left behind."""
    require_own_folder(run, kind=RUN_KIND)
    run.mkdir(parents=True, exist_ok=True)
    holder = run / FOLDER / "holder"
    try:
        lock = FileLock(run / LOCK).acquire(timeout=_PATIENCE)
    except Timeout:
        who = holder.read_text(encoding="utf-8").strip() if holder.exists() else "another recipe"
        raise InputError(
            f"{run} is in use by {who}. Wait for it, stop it, or choose another RUN."
        ) from None
    with lock:
        made_from([run], inputs)
        _claim(run, family)
        since = time.strftime("%Y-%m-%d %H:%M:%S")
        write_lines(holder, [f"{recipe} (process {pid} on {socket.gethostname()}, since {since})"])
        yield


def _claim(run: Path, family: str) -> None:
    manifest = claim_folder(run, kind=RUN_KIND)
    require_known_version(run, manifest.get("format_version"), newest=VERSION)
    if manifest.get("family", family) != family:
        raise InputError(
            f"{run} holds results of the {manifest['family']} recipe, which this one "
            "would overwrite. Choose another RUN."
        )
    write_json(run / MANIFEST, manifest | {"format_version": VERSION, "family": family})


def keep(run: Path, output: Path) -> Path:
    """Move an earlier result to RUN/replaced, under its name with the first free number."""
    places = (run / "replaced" / f"{number}-{output.name}" for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(exist_ok=True)
    return output.rename(place)


def keep_other_report(run: Path, recipe: str) -> None:
    """dialog.sh and compare.sh can share a RUN, and give their reports the same names."""
    try:
        author = "compare" if "default_against" in read_json(run / "metrics.json") else "dialog"
    except (InputError, FileNotFoundError):
        return
    if author == recipe:
        return
    files = filter(Path.exists, (run / "report.html", run / "metrics.json"))
    copies = {path: path.with_stem(f"{path.stem}.{author}") for path in files}
    for path, copy in copies.items():
        copy_whole(path, copy)
    note(f"The report of {author}.sh is kept as {' and '.join(map(str, copies.values()))}.")
