"""Four small tasks, on which a pretrained model can be tuned many times on a CPU.

Each gets a folder with train.jsonl, valid.jsonl and test.jsonl, from the corpora in DATA.
"""

import json
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from checkers import squeezed

from mlcl_plugins.dialog.data.pairs import PAIR_COLUMNS
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.tables import Table
from mlcl_plugins.files.writing import write_lines

PREPROCESS = Path(__file__).resolve().parents[1] / "preprocess"
SPLITS = ("train", "valid", "test")
Record = dict[str, Any]
_INSTRUCTION_WORDS = 120  # in a task and its answer; longer ones take too long to answer


def e2e(data: Path, folder: Path) -> None:
    _convert("e2e", data / "e2e", folder)


def sgd(data: Path, folder: Path) -> None:
    """A value counts only if the conversation has it. Only turns with such a value are tested."""
    _convert("sgd", data / "sgd", folder)
    for split in SPLITS:
        conversations = records(folder / f"{split}.jsonl")
        for conversation in conversations:
            said = ""
            for message in conversation["messages"]:
                values = [v for v in message.pop("must_state", ()) if squeezed(v) in said]
                said += squeezed(message["content"] + str(message.get("tool_calls", "")))
                if values:
                    message["must_state"] = values
                elif split != "train" and message["role"] == "assistant":
                    message["weight"] = 0
        _write(folder / f"{split}.jsonl", conversations)


def small_talk(data: Path, folder: Path) -> None:
    """Each held-out query is from a dialogue of its own, so that a few hundred span many topics."""
    table, (valid, test) = folder / "pairs.tsv", (250, 400)
    options = ["--max-words", "20", "--max-pairs", "80000", "--seed", "2"]
    _convert("self_dialogue", data / "self-dialogue", table, *options)
    by_dialogue: dict[str, list[Record]] = defaultdict(list)
    for row in Table(table, PAIR_COLUMNS, required=2):
        by_dialogue[row.cells["dialogue"]].append(_chat(row.cells["query"], row.cells["response"]))
    chance = random.Random(1)
    dialogues = chance.sample(list(by_dialogue.values()), len(by_dialogue))
    held_out = [chance.choice(dialogue) for dialogue in dialogues[: valid + test]]
    asked = set(map(_query, held_out))
    rest = [
        chat for chats in dialogues[valid + test :] for chat in chats if _query(chat) not in asked
    ]
    _write_splits(folder, chance.sample(rest, 2000), held_out[:valid], held_out[valid:])


def instructions(data: Path, folder: Path) -> None:
    tasks = list(_instructions(data))
    random.Random(1).shuffle(tasks)
    _write_splits(folder, tasks[110:], tasks[:30], tasks[30:110])


def records(path: Path) -> list[Record]:
    return list(map(json.loads, read_lines(path)))


def _instructions(data: Path) -> Iterator[Record]:
    for path in sorted(data.glob("self-instruct/*/*.jsonl*")):
        for task in records(path):
            case = task["instances"][0]
            query = f"{task['instruction']}\n\n{case['input']}".strip()
            if len(f"{query} {case['output']}".split()) <= _INSTRUCTION_WORDS:
                yield _chat(query, case["output"])


def _chat(query: str, answer: str) -> Record:
    turns = {"user": query, "assistant": answer}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


def _query(chat: Record) -> str:
    return chat["messages"][0]["content"].lower()


def _convert(script: str, source: Path, out: Path, *options: str) -> None:
    command: list[str | Path] = [
        sys.executable,
        PREPROCESS / f"{script}.py",
        "--source",
        source,
        "--out",
        out,
    ]
    subprocess.run([*command, *options], check=True)


def _write_splits(folder: Path, *splits: list[Record]) -> None:
    for name, chats in zip(SPLITS, splits, strict=True):
        _write(folder / f"{name}.jsonl", chats)


def _write(path: Path, chats: Iterable[Record]) -> None:
    write_lines(path, (json.dumps(chat, ensure_ascii=False) for chat in chats))
