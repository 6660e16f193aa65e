"""Results that were slow to compute, kept on disk so that a rerun goes on where one stopped."""

import hashlib
import io
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.staging import work_folder

RESULTS = "results.sqlite"  # the store in a folder
_WAIT_SECONDS = 60  # for another process that is adding to the same store


def content_key(*inputs: object) -> bytes:
    """The key of a result, from all that decides it. The inputs are what JSON can hold."""
    return hashlib.blake2b(json.dumps(inputs).encode(), digest_size=16).digest()


def file_digest(path: PathLike) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def model_identity(name: str) -> tuple[str, int]:
    """A model's name and, since a folder's model may be replaced, when that last changed."""
    return name, max((file.stat().st_mtime_ns for file in Path(name).glob("*")), default=0)


class Store:
    """Bytes under their keys, in a SQLite file that only its owner can read.

    What one call adds is there whole or not at all, even after a kill. Several processes may
    share a store. Without a path, it is in memory.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        if path and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)
        with self._faults_named():
            self._database = sqlite3.connect(path or ":memory:", timeout=_WAIT_SECONDS)
        self.query("CREATE TABLE IF NOT EXISTS results (key PRIMARY KEY, value)")

    def close(self) -> None:
        self._database.close()

    def is_empty(self) -> bool:
        return not self.query("SELECT 1 FROM results LIMIT 1")

    def __contains__(self, key: bytes) -> bool:
        return bool(self.query("SELECT 1 FROM results WHERE key = ?", key))

    def __getitem__(self, key: bytes) -> bytes:
        return self.query("SELECT value FROM results WHERE key = ?", key)[0][0]

    def add(self, results: Mapping[bytes, bytes]) -> None:
        with self._faults_named(), self._database:
            self._database.executemany("REPLACE INTO results VALUES (?, ?)", results.items())

    def array(self, key: bytes, compute: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        """The array under `key`. If there is none yet, it is `compute(*arguments)`."""
        if key not in self:
            packed = io.BytesIO()
            np.save(packed, compute(*arguments))
            self.add({key: packed.getvalue()})
        return np.load(io.BytesIO(self[key]))

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._faults_named():
            return self._database.execute(statement, values).fetchall()

    @contextmanager
    def _faults_named(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path} cannot hold results ({error}). Check the free space, "
                "or move the file away if it is damaged or is not mlcl's."
            ) from None


@contextmanager
def resuming(output: PathLike) -> Iterator[tuple[Store, Path]]:
    """A store for the work on `output`, and its private folder, `.OUTPUT.resume` beside that.

    A second writer of `output` is refused meanwhile. The store goes when the work is done, and
    outlasts a failure unless it is empty.
    """
    with work_folder(output, "resume") as folder:
        path = folder / RESULTS
        with closing(Store(path)) as store:
            try:
                yield store, folder
            except BaseException:
                if store.is_empty():
                    path.unlink()
                raise
        path.unlink()
