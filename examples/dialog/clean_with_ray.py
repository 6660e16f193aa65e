"""Clean a log that outgrows one machine, with Ray Data: `python clean_with_ray.py LOG KEPT`.

LOG is a file or a folder of JSON lines, and KEPT is a folder for the records that stay. The rules
run on each part alone. To add the judge, drop `unfit` from `skip`. RAY_ADDRESS names your cluster.
Without it, Ray runs on this machine and contacts no other.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mlcl_plugins.api import clean_records

if TYPE_CHECKING:
    from ray.data import Dataset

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


def clean(log: "Dataset") -> "Dataset":
    """A duplicate asks the same as its original or answers the same, so they meet in one round."""
    log = log.map_batches(sound, batch_size=10_000, batch_format="numpy")
    for side in ("asked", "answered"):
        log = log.groupby(side).map_groups(distinct, batch_format="numpy").materialize()
    return log


def stay_on_this_machine(scratch: Path) -> None:
    """Unless Ray finds a cluster's file in HOME, it asks the clouds' metadata servers where it is.

    In cluster mode it also looks for a route to a public address. It reads that switch on import.
    """
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))  # the judge's models
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    switches = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    os.environ.update(switches, RAY_ADDRESS="local", HOME=str(scratch))


def main(log: str, kept: str) -> None:
    import ray

    clean(ray.data.read_text(log)).map(lambda row: json.loads(row["text"])).write_json(kept)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if os.environ.get("RAY_ADDRESS", "local") == "local":
            stay_on_this_machine(Path(scratch))
        main(*sys.argv[1:])
