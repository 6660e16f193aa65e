"""Schema-Guided Dialogue as chats: support conversations, with their calls and results.

A call's result is cut to its count and its first row. Each answer lists under
`must_state` the values that it has to state, for a checker; mlcl does not read that key. The data
is by Rastogi et al. (2020), under CC BY-SA 4.0.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from _chats import Group, Record, convert
from _download import fetch

from mlcl_plugins.files.reading import read_json

REPOSITORY, COMMIT = "google-research-datasets/dstc8-schema-guided-dialogue", "e852981ae349"
FILES = 10  # of the dev set
_MOST_TURNS = 12  # later ones are mostly thanks and farewells


def read(source: Path | None) -> list[Group]:
    names = (f"dev/dialogues_{number:03}.json" for number in range(1, FILES + 1))
    dialogues = (d for name in names for d in read_json(fetch(source, REPOSITORY, COMMIT, name)))
    return [[{"messages": list(_messages(d["turns"][:_MOST_TURNS]))}] for d in dialogues]


def _messages(turns: list[dict[str, Any]]) -> Iterator[Record]:
    for turn in turns:
        text, frame = turn["utterance"], turn["frames"][0]
        if turn["speaker"] == "USER":
            yield {"role": "user", "content": text}
            continue
        if call := frame.get("service_call"):
            function = {"name": call["method"], "arguments": call["parameters"]}
            calls = [{"type": "function", "function": function}]
            yield {"role": "assistant", "content": "", "tool_calls": calls}
            yield {"role": "tool", "content": json.dumps(_result(frame), ensure_ascii=False)}
        values = [text[slot["start"] : slot["exclusive_end"]] for slot in frame["slots"]]
        yield {"role": "assistant", "content": text, "must_state": values}


def _result(frame: dict[str, Any]) -> Record:
    """The count of the rows, and the first of them less what the call itself said."""
    rows, asked = frame["service_results"], frame["service_call"]["parameters"]
    first = {key: value for key, value in next(iter(rows), {}).items() if key not in asked}
    return {"count": len(rows), **first}


if __name__ == "__main__":
    convert(read, __doc__, train=100, valid=10, test=40)
