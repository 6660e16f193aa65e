"""Convert the validation and test files of Topical-Chat (Gopalakrishnan et al., 2019).

The licence is CDLA-Sharing-1.0. Each turn was rated by the other person in the chat.
"""

from collections.abc import Iterator
from pathlib import Path

from _dialogues import Pair, adjacent_turns, convert
from _download import fetch

from mlcl_plugins.files.reading import read_json

REPO, COMMIT = "alexa/Topical-Chat", "7c939229cbcf6f55f6977b341a5a2f2fe982d53f"
LEVELS = {"Poor": "L1", "Not Good": "L2", "Passable": "L3", "Good": "L4", "Excellent": "L5", "": ""}


def read(source: Path | None) -> Iterator[Pair]:
    for part in ("valid_freq", "valid_rare", "test_freq", "test_rare"):
        chats = read_json(fetch(source, REPO, COMMIT, f"conversations/{part}.json"))
        for name, chat in chats.items():
            turns = [turn["message"] for turn in chat["content"]]
            ratings = [LEVELS[turn["turn_rating"]] for turn in chat["content"]]
            yield from adjacent_turns(name, turns, ratings)


if __name__ == "__main__":
    convert(read, __doc__)
