"""E2E as chats: a list of facts about a restaurant, and the description that a person wrote.

The descriptions keep their real omissions, and the splits share no list of facts. The data is by
Novikova, Dušek and Rieser (2017), as cleaned by Dušek, Howcroft and Rieser (2019), under
CC BY-SA 4.0.
"""

import csv
from collections import defaultdict
from pathlib import Path

from _chats import Group, Record, convert, exchange
from _download import fetch

from mlcl_plugins.files.reading import read_lines

REPOSITORY, COMMIT = "tuetschek/e2e-cleaning", "164acdf98614"


def read(source: Path | None) -> list[Group]:
    path = fetch(source, REPOSITORY, COMMIT, "cleaned-data/devel-fixed.no-ol.csv")
    by_facts: dict[str, list[Record]] = defaultdict(list)
    for row in csv.DictReader(read_lines(path)):
        by_facts[row["orig_mr"]].append(exchange(row["orig_mr"], row["ref"]))
    return list(by_facts.values())


if __name__ == "__main__":
    convert(read, __doc__, train=2000, valid=100, test=160)
