"""Public instructions, word problems, long answers and chats, as exchanges.

Each set is halved by a checksum. The ready calibrator is fitted to one half, and measured on the
other. PandaLM's instructions are among Self-Instruct's, and fall into the same halves.
"""

import random
import statistics
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import numbered_lines, parse_json

Keyed = tuple[str, Exchange]  # the key decides the half


class Preference(NamedTuple):
    chosen: Exchange
    rejected: Exchange


def is_held_out(key: str) -> bool:
    return zlib.crc32(key.encode()) % 2 == 1


def sample(data: Path, name: str, size: int, *, held_out: bool) -> list[Exchange]:
    """One exchange for each key. A smaller sample is the start of a larger one."""
    found = [keyed for keyed in SETS[name](data) if is_held_out(keyed[0]) == held_out]
    random.Random(0).shuffle(found)
    return list(dict(found).values())[:size]


def swapped(exchanges: list[Exchange], step: int = 1) -> list[Exchange]:
    """Each context with the answer of the one that comes `step` places later."""
    others = exchanges[step:] + exchanges[:step]
    pairs = zip(exchanges, others, strict=True)
    return [own._replace(response=o.response) for own, o in pairs if o.response != own.response]


def preferences(data: Path, *, held_out: bool) -> list[Preference]:
    """PandaLM's pairs of answers, less those that most of its three people called a tie."""
    found = []
    for row in _records(data, "pandalm/data/testset-v1.json*"):
        winner = statistics.mode(row[f"annotator{n}"] for n in (1, 2, 3))
        if winner and is_held_out(row["instruction"]) == held_out:
            query = _prompt(row["instruction"], row["input"])
            answers = (str(row[f"response{n}"]) for n in (winner, 3 - winner))
            found.append(Preference(*(Exchange(query, answer) for answer in answers)))
    return found


def _instructions(data: Path) -> Iterator[Keyed]:
    for row in _records(data, "self-instruct/*/*.jsonl*"):
        case = row["instances"][0]
        query = _prompt(row["instruction"], case["input"])
        yield row["instruction"], Exchange(query, case["output"])


def _word_problems(data: Path) -> Iterator[Keyed]:
    for row in _records(data, "gsm8k/grade_school_math/data/test.jsonl*"):
        yield row["question"], Exchange(row["question"], row["answer"])


def _long_answers(data: Path) -> Iterator[Keyed]:
    for row in _records(data, "fine-grained/tasks/qa_feedback/data/dev_feedback.json*"):
        yield row["question"], Exchange(row["question"], row["gold"].strip())


def _support(data: Path) -> Iterator[Keyed]:
    for row in _records(data, "sgd/dev/dialogues_*.json*"):
        turns = [(turn["speaker"] == "SYSTEM", turn["utterance"]) for turn in row["turns"]]
        yield from _answers(row["dialogue_id"], turns)


def _orders(data: Path) -> Iterator[Keyed]:
    for row in _records(data, "taskmaster/TM-4-2024/data/data_*.json*"):
        turns = [(turn["speaker"] == "assistant", turn["text"]) for turn in row["utterances"]]
        yield from _answers(row["conversation_id"], turns)


def _long_chat(data: Path) -> Iterator[Keyed]:
    """Without earlier turns, where a long remark looks most like a task."""
    for conversations in _records(data, "topical-chat/conversations/*.json*"):
        for key, talk in conversations.items():
            query, response = (turn["message"].strip() for turn in talk["content"][4:6])
            yield key, Exchange(query, response)


SETS: dict[str, Callable[[Path], Iterator[Keyed]]] = {
    "instructions": _instructions,
    "word problems": _word_problems,
    "long answers": _long_answers,
    "support": _support,
    "orders": _orders,
    "long chat": _long_chat,
}


def _answers(key: str, turns: list[tuple[bool, str]]) -> Iterator[Keyed]:
    """Each of the assistant's turns, with the query and three earlier turns."""
    texts = [text for _, text in turns]
    for place, (is_answer, text) in enumerate(turns):
        if is_answer and place and text.strip():
            *history, query = texts[:place][-4:]
            yield key, Exchange(query, text, tuple(history))


def _prompt(instruction: str, given: str) -> str:
    return f"{instruction}\n\n{given}".strip()


def _records(data: Path, pattern: str) -> Iterator[Any]:
    paths = sorted(data.glob(pattern))
    if not paths:
        raise InputError(f"{data} has no {pattern}. Give the folder that holds that set.")
    for path in paths:
        lines = numbered_lines(path)
        if ".jsonl" in path.name:
            yield from (parse_json(line, f"{path}:{number}") for number, line in lines)
        else:
            whole = parse_json("\n".join(line for _, line in lines), str(path))
            yield from whole if isinstance(whole, list) else [whole]
