"""Convert the dev and test files of KdConv (Zhou et al., 2020; Apache-2.0; Chinese)."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from _dialogues import Pair, adjacent_turns, convert
from _download import fetch

from mlcl_plugins.files.reading import read_json

REPO, COMMIT = "thu-coai/KdConv", "653db76432de09a004ba708a68f8bbd5500e6bec"


def read(source: Path | None) -> Iterator[Pair]:
    for domain, split in itertools.product(("film", "music", "travel"), ("dev", "test")):
        chats = read_json(fetch(source, REPO, COMMIT, f"data/{domain}/{split}.json"))
        for number, chat in enumerate(chats):
            turns = [turn["message"] for turn in chat["messages"]]
            yield from adjacent_turns(f"{domain}-{split}-{number}", turns)


if __name__ == "__main__":
    convert(read, __doc__)
