"""Convert the Self-dialogue corpus (Fainberg et al., 2018; BSD-3-Clause)."""

import csv
import io
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from _dialogues import Pair, adjacent_turns, convert, converted_table
from _download import download, fetch

from mlcl_plugins.files.reading import read_lines

REPO, COMMIT = "jfainberg/self_dialogue_corpus", "113a1b0ff10308f1227c13a4aaded9bc85577816"


def read(source: Path | None) -> Iterator[Pair]:
    if source is not None:
        yield from converted_table(source, "pairs.tsv") or _read_batches(source)
        return
    archive = download(
        f"https://github.com/{REPO}/archive/{COMMIT}.zip", Path(REPO, f"{COMMIT}.zip")
    )
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive) as files:
        files.extractall(folder)
        yield from _read_batches(next(Path(folder).iterdir()))


def _read_batches(source: Path) -> Iterator[Pair]:
    """Each row of a crowdsourcing batch is a dialogue. Rejected work is left out, as upstream."""
    blocked = set(read_lines(fetch(source, REPO, COMMIT, "blocked_workers.txt")))
    seen = set()
    for path in sorted(source.glob("corpus/*/*.csv*")):
        for row in csv.DictReader(io.StringIO("\n".join(read_lines(path)), newline="")):
            if row["Reject"] or row["WorkerId"] in blocked or row["AssignmentId"] in seen:
                continue
            seen.add(row["AssignmentId"])
            count = sum(bool(re.fullmatch(r"Answer\.sentence\d+", name or "")) for name in row)
            answers = [row[f"Answer.sentence{number}"] for number in range(1, count + 1)]
            turns = [answer for answer in answers if answer and answer != "{}"]
            yield from adjacent_turns(row["AssignmentId"], turns)


if __name__ == "__main__":
    convert(read, __doc__)
