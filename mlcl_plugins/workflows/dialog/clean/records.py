"""Clean records that a program holds, by way of a private file that the log's reader reads."""

import dataclasses
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mlcl_plugins.dialog.calibrator.judge import JudgeName
from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.duplicates import Sides
from mlcl_plugins.dialog.cleaning.verdicts import Verdict, with_verdicts
from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.workflows.dialog.clean.passes import (
    Checks,
    chosen_reasons,
    judge_log,
    not_judged,
    survey_log,
)
from mlcl_plugins.workflows.dialog.scoring.score import open_judge

Records = Iterable[Mapping[str, Any]]


def clean_records(
    records: Records,
    *,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    against: PathLike | Records | None = None,
    keep: float | None = None,
    calibrator: JudgeName = "default",
    history: int | None = None,
    responder: str | None = None,
) -> list[Verdict]:
    """A verdict on each record, in order. `duplicate_of` is an index, from 0."""
    reasons = chosen_reasons(only, skip, keep=keep, has_other_log=against is not None)
    checks, reading = Checks(reasons, keep, "mask"), Reading(history=history, responder=responder)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            path = _saved(records, Path(scratch, "records"))
            if not path.stat().st_size:
                return []
            if not (against is None or isinstance(against, str | os.PathLike)):
                against = _saved(against, Path(scratch, "against"))
            other = ChatLog(against, reading, labelled=False, quiet=True) if against else None
            log, scores = ChatLog(path, reading, labelled=False, quiet=True), None
            surveyed = survey_log(log, checks, other, Path(scratch))
            if Reason.UNFIT in reasons:
                scores, unjudged = judge_log(log.again(), open_judge(calibrator), surveyed, checks)
                for line in not_judged(unjudged):
                    note(line)
            return [
                dataclasses.replace(
                    verdict,
                    duplicate_of=verdict.duplicate_of and verdict.duplicate_of - 1,
                    digests=Sides.of(record).digests(),
                )
                for record, verdict in with_verdicts(log.again(), surveyed, scores)
                for _ in record.rows  # a conversation may have a record for each turn
            ]
        except InputError as error:
            raise InputError(str(error).replace(scratch + os.sep, "")) from None


def _saved(records: Records, path: Path) -> Path:
    with open(path, "w", encoding="ascii") as file:
        for number, record in enumerate(records, 1):
            if not isinstance(record, Mapping):
                raise TypeError(f"record {number} is a {type(record).__name__}. Give dictionaries.")
            file.write(json.dumps(dict(record), default=_plain) + "\n")
    return path


def _plain(value: Any) -> object:
    """What JSON cannot hold: an array as a list, and an image as a digest."""
    if hasattr(value, "tolist"):
        return value.tolist()
    content = value.tobytes() if hasattr(value, "tobytes") else value
    return hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else str(value)
