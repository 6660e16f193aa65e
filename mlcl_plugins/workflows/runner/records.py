"""What RUN/.steps remembers of each step: its fingerprint, and the files that it left."""

import hashlib
import json
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from mlcl_plugins.files.store import file_digest
from mlcl_plugins.files.writing import write_json
from mlcl_plugins.workflows.runner.step import ARGUMENTS, Settings

FOLDER = ".steps"


@dataclass(frozen=True)
class Fingerprint:
    """All that decides a step's result."""

    version: int
    settings: Settings
    inputs: list[list[str]]  # the `contents` of each
    earlier: dict[str, str]  # the result of each step that it comes after

    def digest(self) -> str:
        given = sorted(item for item in self.settings.items() if item[1] is not None)
        return digest([self.version, given, self.inputs, sorted(self.earlier.items())])

    def change_since(self, old: "Fingerprint") -> str | None:
        """Describe the first difference."""
        if self.version != old.version:
            return "this version of mlcl does it differently"
        for name in sorted(self.settings | old.settings, reverse=True):
            if (before := old.settings.get(name)) != self.settings.get(name):
                flag = "the arguments" if name == ARGUMENTS else f"--{name.replace('_', '-')}"
                was = "not set" if before is None else " ".join(before) or "set"
                return f"{flag} {'were' if name == ARGUMENTS else 'was'} {was}"
        for name in self.earlier | old.earlier:
            if self.earlier.get(name) != old.earlier.get(name):
                return f"the result of {name} has changed"
        return None if self.inputs == old.inputs else "its input has changed"


class Entry(NamedTuple):
    size: int
    modified: int  # only spares reading a file that nobody touched
    digest: str
    result: str  # the digest of what later steps depend on

    @classmethod
    def of(cls, path: Path) -> "Entry":
        status, whole = path.stat(), file_digest(path)
        is_checkpoint = path.suffix == ".pt" and zipfile.is_zipfile(path)
        result = _tensors_digest(path) if is_checkpoint else whole
        return cls(status.st_size, status.st_mtime_ns, whole, result)

    def describes(self, path: Path) -> bool:
        status = path.stat()
        if status.st_size != self.size:
            return False
        return status.st_mtime_ns == self.modified or file_digest(path) == self.digest


UNREADABLE = Entry(-1, 0, "", "")


@dataclass
class Record:
    """A step's last finished result."""

    fingerprint: Fingerprint
    files: dict[str, Entry] = field(default_factory=dict)  # by path in RUN
    result: str = ""  # stands for it in the fingerprints of later steps
    from_release: bool = False  # mlcl 0.3.0 or 0.2.0 made it

    @classmethod
    def read(cls, run: Path, name: str) -> "Record | None":
        try:
            stored = json.loads((run / FOLDER / f"{name}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        files = {path: Entry(*entry) for path, entry in stored.pop("files").items()}
        return cls(Fingerprint(**stored.pop("fingerprint")), files, **stored)

    def write(self, run: Path, name: str) -> None:
        """A step may write into an earlier one's folder. A file is its latest writer's alone."""
        for other_name, other in all_records(run).items():
            if other_name != name and (taken := other.files.keys() & self.files.keys()):
                other.files = {path: e for path, e in other.files.items() if path not in taken}
                write_json(run / FOLDER / f"{other_name}.json", asdict(other))
        write_json(run / FOLDER / f"{name}.json", asdict(self))

    def damage(self, run: Path) -> str | None:
        """Describe the first file that is not as the step left it."""
        for name, entry in self.files.items():
            if not (run / name).is_file():
                return f"{name} is missing"
            if not entry.describes(run / name):
                return f"{name} is damaged" if entry == UNREADABLE else f"{name} has changed"
        return None

    def is_same_result(self, old: "Record") -> bool:
        """Whether the steps that used the old result can stay."""
        now = {name: entry.result for name, entry in self.files.items()}
        known = {name: entry.result for name, entry in old.files.items() if entry != UNREADABLE}
        if not self.fingerprint.change_since(old.fingerprint):  # a repair
            return all(now.get(name, result) == result for name, result in known.items())
        has_model = any(name.endswith(".pt") for name in now)  # more than its tensors can differ
        same_earlier = self.fingerprint.earlier == old.fingerprint.earlier  # later steps read those
        return now == known and same_earlier and not has_model


def all_records(run: Path) -> dict[str, Record]:
    names = (path.stem for path in (run / FOLDER).glob("*.json"))
    return {name: record for name in names if (record := Record.read(run, name))}


def contents(source: Path, run: Path) -> list[str]:
    """A file's digest; or the name and digest of each visible file in a folder, less RUN."""
    if source.is_file():
        return [file_digest(source)]
    files = files_under([source])
    if run.resolve().is_relative_to(source.resolve()):
        files = (path for path in files if not path.resolve().is_relative_to(run.resolve()))
    return [f"{path.relative_to(source)} {file_digest(path)}" for path in files]


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    """The files among the paths and the visible ones in them, by name, through symbolic links."""
    visited = set()
    waiting = list(paths)[::-1]
    while waiting:
        path = waiting.pop()
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in visited:
            visited.add(path.resolve())
            waiting += sorted(path.glob("[!.]*"), reverse=True)


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _tensors_digest(checkpoint: Path) -> str:
    """The rest of a checkpoint holds times and paths, which differ between equal trainings."""
    with zipfile.ZipFile(checkpoint) as archive:
        return digest([member.CRC for member in archive.infolist() if "/data/" in member.filename])
