"""Convert BYU's Chit-Chat Challenge corpus (MIT), from the chitchat-dataset package."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path

from _dialogues import Pair, adjacent_turns, convert
from _download import fetch

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_json, without_surrogates


def read(source: Path | None) -> Iterator[Pair]:
    if source is None:
        package = importlib.util.find_spec("chitchat_dataset")
        if package is None or package.origin is None:
            raise InputError("the corpus is not installed. Run `pip install chitchat-dataset`.")
        source = Path(package.origin).parent
    chats = read_json(fetch(source, "the chitchat_dataset package", "", "dataset.json"))
    for name, chat in chats.items():
        # A turn is every message that one person sent in a row.
        turns = [" ".join(message["text"] for message in turn) for turn in chat["messages"]]
        yield from adjacent_turns(name, [without_surrogates(turn) for turn in turns])


if __name__ == "__main__":
    convert(read, __doc__)
