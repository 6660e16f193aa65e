"""Clean a log that outgrows one machine, with Ray Data: `python clean_with_ray.py LOG KEPT`.

LOG is a file or a folder of JSON lines, and KEPT is a folder for the records that stay. The rules
run on each part alone. To add the judge, drop `unfit` from `skip`.
"""

import json
import sys

import numpy as np
import ray

from mlcl_plugins.api import clean_records

GROUPS = 64  # each must fit in one worker's memory
Batch = dict[str, np.ndarray]  # the column `text` holds each record's line, which stays as it is


def sound(batch: Batch) -> Batch:
    """The records that pass the rules, each with the two groups in which it may be repeated."""
    verdicts = clean_records(map(json.loads, batch["text"]), skip=["unfit", "duplicate"])
    stays = np.array([verdict.reason is None for verdict in verdicts])
    asked, answered = np.array([verdict.digests for verdict in verdicts])[stays].T % GROUPS
    return {"text": batch["text"][stays], "asked": asked, "answered": answered}


def distinct(group: Batch) -> Batch:
    verdicts = clean_records(map(json.loads, group["text"]), only=["duplicate"])
    stays = np.array([verdict.reason is None for verdict in verdicts])
    return {name: column[stays] for name, column in group.items()}


def clean(log: ray.data.Dataset) -> ray.data.Dataset:
    """A duplicate asks the same as its original or answers the same, so they meet in one round."""
    log = log.map_batches(sound, batch_size=10_000, batch_format="numpy")
    for side in ("asked", "answered"):
        log = log.groupby(side).map_groups(distinct, batch_format="numpy").materialize()
    return log


if __name__ == "__main__":
    log, kept = sys.argv[1:]
    clean(ray.data.read_text(log)).map(lambda row: json.loads(row["text"])).write_json(kept)
