"""Convert the Self-dialogue corpus (Fainberg et al., 2018; BSD-3-Clause).

A seed draws the same sample only from the same dialogues, in the same order and under the same
numbers. So the dialogues behind mlcl's results are picked by the list in `self_dialogue.crc32`.
"""

import csv
import io
import re
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from _dialogues import Pair, adjacent_turns, convert, converted_table
from _download import download, fetch

from mlcl_plugins.files.errors import warn
from mlcl_plugins.files.reading import read_lines

REPO, COMMIT = "jfainberg/self_dialogue_corpus", "113a1b0ff10308f1227c13a4aaded9bc85577816"
PUBLISHED = Path(__file__).with_suffix(".crc32")  # each number's checksum, in four bytes

Turns = list[str]


def read(source: Path | None) -> Iterator[Pair]:
    if source is None:
        url = f"https://github.com/{REPO}/archive/{COMMIT}.zip"
        archive = download(url, Path(REPO, f"{COMMIT}.zip"))
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive) as files:
            files.extractall(folder)
            yield from read(next(Path(folder).iterdir()))
    elif pairs := converted_table(source, "pairs.tsv"):
        yield from pairs
    else:
        for number, turns in enumerate(_as_published(list(_dialogues(source))), 1):
            yield from adjacent_turns(str(number), turns)


def _checksum(turns: Turns) -> int:
    return zlib.crc32(" ".join(" ".join(turns).split()).encode())


def _as_published(dialogues: list[Turns]) -> list[Turns]:
    """The listed dialogues in the list's order, or all of them if the corpus is another."""
    published = [checksum for (checksum,) in struct.iter_unpack(">I", PUBLISHED.read_bytes())]
    by_checksum = {_checksum(turns): turns for turns in [[], *dialogues]}
    if missing := sum(checksum not in by_checksum for checksum in published):
        warn(
            f"this copy lacks {missing:,} of the dialogues behind mlcl's results, so --max-pairs "
            f"draws another sample. For theirs, give {REPO} at {COMMIT[:7]}."
        )
        return dialogues
    return [by_checksum[checksum] for checksum in published]


def _dialogues(source: Path) -> Iterator[Turns]:
    """Each row of a crowdsourcing batch is a dialogue. Rejected work is left out, as upstream."""
    blocked = set(read_lines(fetch(source, REPO, COMMIT, "blocked_workers.txt")))
    seen = set()
    for path in sorted(source.glob("corpus/*/*.csv*")):
        for row in csv.DictReader(io.StringIO("\n".join(read_lines(path)), newline="")):
            if row["Reject"] or row["WorkerId"] in blocked or row["AssignmentId"] in seen:
                continue
            seen.add(row["AssignmentId"])
            count = sum(bool(re.fullmatch(r"Answer\.sentence\d+", name or "")) for name in row)
            answers = [row[f"Answer.sentence{number}"] or "" for number in range(1, count + 1)]
            yield [answer for answer in answers if answer.strip() not in ("", "{}")]


if __name__ == "__main__":
    convert(read, __doc__)
