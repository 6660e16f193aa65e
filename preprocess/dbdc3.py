"""Convert the English development data of the third Dialogue Breakdown Detection Challenge (MIT).

Quality is the mean of the crowd workers' votes: no breakdown 5, possible 3, breakdown 1. These
are the challenge's first ratings, which its organisers later revised.
"""

import itertools
import statistics
import zipfile
from collections.abc import Iterator
from pathlib import Path

from _dialogues import Pair, convert, converted_table
from _download import fetch

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import parse_json

REPO, COMMIT = "dbd-challenge/dbdc3", "c0927f91"
VOTES = {"O": 5, "T": 3, "X": 1}


def read(source: Path | None, *, revised: bool = False) -> Iterator[Pair]:
    if revised:
        archive = fetch(source, REPO, COMMIT, "docs/data/DBDC3.zip")
        yield from _read_archive(archive, folder="dbdc3_revised/en/dev/")
    elif pairs := converted_table(source, "dev.tsv"):
        yield from pairs
    else:
        for part in ("CIC_json_data", "YI_json_data", "iris_100", "ticktock_100"):
            yield from _read_archive(fetch(source, REPO, COMMIT, f"data/dev/{part}.zip"))


def _read_archive(path: Path, folder: str = "") -> Iterator[Pair]:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole zip archive. Give an unchanged copy.")
    with zipfile.ZipFile(path) as archive:
        logs = [
            name
            for name in sorted(archive.namelist())
            if folder in name and name.endswith(".log.json") and not Path(name).name.startswith(".")
        ]
        if not logs:
            raise InputError(f"{path} has no {folder}*.log.json. Give an unchanged copy.")
        for name in logs:
            yield from _rated_turns(parse_json(archive.read(name).decode(), name))


def _rated_turns(chat: dict) -> Iterator[Pair]:
    for before, turn in itertools.pairwise(chat["turns"]):
        if turn["speaker"] == "S" and turn["annotations"]:
            quality = statistics.mean(VOTES[vote["breakdown"]] for vote in turn["annotations"])
            yield Pair(
                before["utterance"], turn["utterance"], f"{quality:.3f}", chat["dialogue-id"]
            )


if __name__ == "__main__":
    convert(read, __doc__, revised="take the revised ratings")
