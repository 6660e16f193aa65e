"""How far cleaning has come: shown to the user, and kept beside the output for after a kill."""

import hashlib
import itertools
import json
import os
import shutil
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from mlcl_plugins import __version__
from mlcl_plugins.dialog.cleaning.duplicates import Duplicates
from mlcl_plugins.dialog.cleaning.survey import Survey
from mlcl_plugins.dialog.data.batches import batched
from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.workflows.dialog.scoring.score import Calibrator
from mlcl_plugins.workflows.dialog.scoring.scored_log import tell_of_cut_contexts

Item = TypeVar("Item")

BLOCK = 512  # answers scored at once; a kill loses at most these
_KEY_BYTES = 16
_LOGGED_SECONDS = 30


def counted(
    items: Iterable[Item], doing: str, unit: str, total: int | None = None
) -> Iterable[Item]:
    """A bar on a terminal. Anywhere else, an update every half minute."""
    pause = 0.2 if sys.stderr.isatty() else _LOGGED_SECONDS
    options = {"mininterval": pause, "maxinterval": pause, "delay": pause, "smoothing": 0}
    return tqdm(items, doing, total, leave=False, unit=f" {unit}", **options)


@contextmanager
def workspace(out: Path) -> Iterator["Workspace"]:
    """A hidden folder beside `out`. It outlasts a failure only if it holds scores."""
    folder = out.resolve().with_name(f".{out.resolve().name}.cleaning")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"another process is cleaning into {out}. Wait for it, or choose another path."
        ) from None
    with lock:
        space = Workspace(folder)
        try:
            yield space
            space.stored.unlink(missing_ok=True)
        finally:
            if not space.stored.exists():
                shutil.rmtree(folder)


class Workspace:
    def __init__(self, folder: Path) -> None:
        self._index = folder / "duplicates"
        self.stored = folder / "scores"  # for each block, a digest of its input and then its scores

    @contextmanager
    def duplicates(self) -> Iterator[Duplicates]:
        try:
            with closing(Duplicates(self._index)) as duplicates:
                yield duplicates
        except sqlite3.OperationalError as error:
            raise InputError(f"{self._index}: {error}. Check the free space.") from None
        finally:
            self._index.unlink(missing_ok=True)

    def scores(
        self, log: PathLike, reading: Reading, calibrator: PathLike, survey: Survey, *, trim: bool
    ) -> np.ndarray:
        """(answers,) each one's score, or NaN where it cannot matter."""
        wanted = survey.to_score(trim=trim)
        places = np.flatnonzero(wanted)
        records = ChatLog(log, reading, labelled=False, quiet=True)
        answers = (answer for record in records for answer in record.answers or (None,))
        pairs = (answer.pair for answer in itertools.compress(answers, wanted) if answer)
        blocks = batched(counted(pairs, "scoring", "answers", len(places)), BLOCK)
        scores = np.full(len(wanted), np.nan, np.float32)
        for number, found in enumerate(self._scored(blocks, calibrator)):
            scores[places[number * BLOCK :][: len(found)]] = found
        return scores

    def _scored(self, blocks: Iterable[list[ChatPair]], path: PathLike) -> Iterator[np.ndarray]:
        """Stored scores serve for as long as the text and the calibrator are the same."""
        calibrator, identity = Calibrator(path), _identity(path)
        self.stored.touch()
        resumed, is_told = 0, False
        with open(self.stored, "r+b") as file:
            for block in blocks:
                texts = [pair.texts for pair in block]
                content = json.dumps([identity, texts]).encode()
                key = hashlib.blake2b(content, digest_size=_KEY_BYTES).digest()
                start, size = file.tell(), _KEY_BYTES + 4 * len(block)
                entry = file.read(size)
                if len(entry) == size and entry.startswith(key):
                    resumed += len(block)
                else:
                    if resumed and not is_told:
                        note(f"resuming: {resumed:,} answers are scored already")
                        is_told = True
                    scores = [score.ns for score in calibrator.score(texts)]
                    entry = key + np.array(scores, "<f4").tobytes()
                    file.seek(start)
                    file.write(entry)
                    file.flush()
                yield np.frombuffer(entry, "<f4", offset=_KEY_BYTES)
        tell_of_cut_contexts(calibrator)


def _identity(calibrator: PathLike) -> str:
    if not os.path.isfile(calibrator):
        return f"{calibrator} {__version__}"
    with open(calibrator, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
