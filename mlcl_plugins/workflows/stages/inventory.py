"""The files that a stage left, so that a rerun can tell whether they are whole."""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from mlcl_plugins.files.store import file_digest
from mlcl_plugins.files.writing import write_lines


class Entry(NamedTuple):
    size: int
    modified: int  # only spares reading a file that nobody touched
    digest: str
    result: str  # the digest of what later stages depend on


UNREADABLE = Entry(-1, 0, "", "")
_LINES = (".candidates", ".keywords", ".quality", ".query", ".response", ".source", ".trec", ".txt")


@dataclass
class Inventory:
    fingerprint: str
    files: dict[str, Entry] = field(default_factory=dict)  # by path in RUN
    # Empty, unless a repair gave another result than later stages had used.
    edition: str = ""

    @classmethod
    def take(cls, run: Path, files: Iterable[Path], fingerprint: str) -> "Inventory":
        return cls(fingerprint, {str(path.relative_to(run)): _entry(path) for path in files})

    @classmethod
    def read(cls, path: Path) -> "Inventory | None":
        try:
            stored = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        files = {name: Entry(*entry) for name, entry in stored["files"].items()}
        return cls(stored["fingerprint"], files, stored["edition"])

    def write(self, path: Path) -> None:
        write_lines(path, [json.dumps(asdict(self))])

    def damage(self, run: Path) -> str | None:
        """Describe the first file that is not as the stage left it."""
        for name, entry in self.files.items():
            if not (run / name).is_file():
                return f"{name} is missing"
            if entry == UNREADABLE:
                return f"{name} is damaged"
            if _has_changed(run / name, entry):
                return f"{name} has changed"
        return None

    def follow(self, earlier: "Inventory") -> None:
        """Take the place of the same stage's result from before a repair."""
        known = {name: e.result for name, e in earlier.files.items() if e != UNREADABLE}
        results = {name: entry.result for name, entry in self.files.items()}
        if all(results.get(name, result) == result for name, result in known.items()):
            self.edition = earlier.edition
        else:
            self.edition = _digest(results)


def is_readable(path: Path) -> bool:
    """For a stage without an inventory: the formats that show by themselves when they are cut."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".npy":
            import numpy as np  # slow to load

            np.load(path, mmap_mode="r")
        elif path.suffix in _LINES:
            return _ends_a_line(path)
    except (ValueError, EOFError):
        return False
    return path.suffix not in (".pt", ".npz") or zipfile.is_zipfile(path)


def _ends_a_line(path: Path) -> bool:
    with open(path, "rb") as stream:
        stream.seek(max(path.stat().st_size - 1, 0))
        return stream.read() in (b"", b"\n")


def _has_changed(path: Path, entry: Entry) -> bool:
    status = path.stat()
    if status.st_size != entry.size:
        return True
    return status.st_mtime_ns != entry.modified and file_digest(path) != entry.digest


def _entry(path: Path) -> Entry:
    status, digest = path.stat(), file_digest(path)
    is_checkpoint = path.suffix == ".pt" and zipfile.is_zipfile(path)
    result = _tensors_digest(path) if is_checkpoint else digest
    return Entry(status.st_size, status.st_mtime_ns, digest, result)


def _tensors_digest(checkpoint: Path) -> str:
    """The rest of a checkpoint holds times and paths, which differ between equal trainings."""
    with zipfile.ZipFile(checkpoint) as archive:
        return _digest([member.CRC for member in archive.infolist() if "/data/" in member.filename])


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
