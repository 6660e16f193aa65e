"""The text of a prepared folder's pairs as it was written, line for line with the tokens."""

import json
from collections.abc import Iterator
from pathlib import Path

from mlcl_plugins.dialog.data.turns import ChatPair, Turn, alternating
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike, numbered_lines, read_parallel

EXACT_SUFFIX = "exact.jsonl"
TOKENS_SUFFIX = "tokens"  # how many a pretrained model reads for each pair


def exact_line(pair: ChatPair) -> str:
    """A record that is a chat log too."""
    record = {
        "prompt": [turn.message() for turn in pair.context],
        "response": pair.answer.message() if pair.extras else pair.response,
        "rejected": pair.rejected,
        "dialogue": pair.dialogue,
    }
    return json.dumps({key: value for key, value in record.items() if value}, ensure_ascii=False)


def exact_pairs(data: PathLike, split: str) -> Iterator[ChatPair]:
    """An older folder has no earlier turns or dialogue ids, and its blanks are collapsed."""
    exact = Path(data, f"{split}.{EXACT_SUFFIX}")
    if exact.exists():
        return (_parsed(line, f"{exact}:{number}") for number, line in numbered_lines(exact))
    sides = [Path(data, f"{split}.raw.{side}") for side in ("query", "response")]
    if not all(side.exists() for side in sides):
        raise InputError(
            f"{data} does not hold the text of the split '{split}', only its tokens. "
            "Make the folder with `mlcl dialog prepare`."
        )
    rows = zip(*read_parallel(*sides), strict=True)
    return (ChatPair(alternating([query]), response) for query, response in rows)


def _parsed(line: str, place: str) -> ChatPair:
    try:
        record = json.loads(line)
        if isinstance(record["response"], dict):
            _, record["response"], record["extras"] = Turn.of(record["response"])
        return ChatPair(tuple(map(Turn.of, record.pop("prompt"))), **record)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{place}: the line is damaged. Prepare the data again.") from None
