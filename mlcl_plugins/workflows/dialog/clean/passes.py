"""The first two passes over a log: the rules' survey, and the calibrator's scores."""

import itertools
import sqlite3
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from mlcl_plugins.dialog.calibrator.judge import conversation_of
from mlcl_plugins.dialog.cleaning.duplicates import Duplicates
from mlcl_plugins.dialog.cleaning.survey import Survey, survey
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.logs import ChatLog
from mlcl_plugins.files.errors import InputError

Item = TypeVar("Item")

BLOCK = 512  # answers scored at once; a kill loses at most these
_LOGGED_SECONDS = 30


def with_progress(
    items: Iterable[Item], doing: str, unit: str, total: int | None = None
) -> Iterable[Item]:
    """A bar on a terminal. Anywhere else, an update every half minute."""
    pause = 0.2 if sys.stderr.isatty() else _LOGGED_SECONDS
    options = {"mininterval": pause, "maxinterval": pause, "delay": pause, "smoothing": 0}
    return tqdm(items, doing, total, leave=False, unit=f" {unit}", **options)


def survey_log(log: ChatLog, scratch: Path) -> Survey:
    """The index of duplicates is in the folder `scratch` meanwhile."""
    records = ([answer.pair for answer in record.answers] for record in log)
    index = scratch / "duplicates"
    try:
        with closing(Duplicates(index)) as duplicates:
            surveyed = survey(with_progress(records, "reading", "records"), duplicates)
    except sqlite3.OperationalError as error:
        raise InputError(f"{index}: {error}. Check the free space.") from None
    finally:
        index.unlink(missing_ok=True)
    if not len(surveyed.faults):
        raise InputError(f"{log.path} holds no record to clean. Check the file.")
    return surveyed


def score_log(log: ChatLog, score: Callable[..., list[float]], wanted: np.ndarray) -> np.ndarray:
    """(answers,) the score of each wanted answer, and NaN for the others."""
    places = np.flatnonzero(wanted)
    answers = (answer for record in log for answer in record.answers or (None,))
    exchanges = (
        conversation_of(answer.pair) for answer in itertools.compress(answers, wanted) if answer
    )
    blocks = batched(with_progress(exchanges, "scoring", "answers", len(places)), BLOCK)
    scores = np.full(len(wanted), np.nan, np.float32)
    for number, block in enumerate(blocks):
        scores[places[number * BLOCK :][: len(block)]] = score(block)
    return scores
