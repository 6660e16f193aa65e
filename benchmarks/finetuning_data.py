"""Small splits of a corpus, on which a pretrained model can be tuned many times on a CPU."""

import random
from collections import defaultdict
from pathlib import Path

from mlcl_plugins.dialog.data.pairs import PAIR_COLUMNS
from mlcl_plugins.files.tables import Table, tsv_line
from mlcl_plugins.files.writing import write_lines

VALID, TEST = 250, 400
CORRUPTED_SHARE = 0.2
Row = tuple[str, str, str]  # query, response, dialogue


def write_splits(table: Path, folder: Path, *, pairs: int) -> None:
    """Write valid.tsv, test.tsv, train.tsv and corrupted.tsv, without any ratings.

    Each held-out query is from a dialogue of its own, so that a few hundred span many topics.
    """
    by_dialogue: dict[str, list[Row]] = defaultdict(list)
    for row in Table(table, PAIR_COLUMNS, required=2):
        cells = row.cells
        by_dialogue[cells["dialogue"]].append(
            (cells["query"], cells["response"], cells["dialogue"])
        )
    chance = random.Random(1)
    dialogues = chance.sample(list(by_dialogue.values()), len(by_dialogue))
    held_out = [chance.choice(dialogue) for dialogue in dialogues[: VALID + TEST]]
    asked = {query.lower() for query, *_ in held_out}
    rest = [
        row for rows in dialogues[VALID + TEST :] for row in rows if row[0].lower() not in asked
    ]
    train = chance.sample(rest, pairs)
    splits = {"valid": held_out[:VALID], "test": held_out[VALID:], "train": train}
    for name, rows in (splits | {"corrupted": corrupted(train)}).items():
        lines = map(tsv_line, [("query", "response", "dialogue"), *rows])
        write_lines(folder / f"{name}.tsv", lines)


def corrupted(rows: list[Row]) -> list[Row]:
    """The first rows, which are in random order, each get the response of the one before."""
    count = round(CORRUPTED_SHARE * len(rows))
    spoilt = rows[:count]
    swapped = [(query, spoilt[n - 1][1], name) for n, (query, _, name) in enumerate(spoilt)]
    return swapped + rows[count:]
