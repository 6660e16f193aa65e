"""What `mlcl dialog clean` catches, what it costs a sound log, and its time and memory.

Needs MLCL_SHARED and the `pretrained` extra. Writes benchmarks/out/clean.json.
"""

import argparse
import functools
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from scipy.stats import binomtest

from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.files.reading import read_json, read_lines
from mlcl_plugins.files.writing import write_json, write_lines

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "out" / "clean.json"
PAIRS, CONVERSATIONS, FAULTS = 300, 40, 100
_READ_PAIRS = 40_000
_OTHER_PERSON = {"i": "you", "you": "I", "my": "your", "your": "my", "me": "you"}
_WITH_A_STAND_IN = """
from mlcl_plugins.api import clean_log

outputs = {"rejected": "dropped.jsonl", "report": "report.html"}
clean_log("log.jsonl", "kept.jsonl", calibrator=lambda chats: [0.9] * len(chats), **outputs)
"""

Record = dict[str, Any]


def self_dialogue(history: int) -> Iterator[ChatPair]:
    table = next(Path(os.environ["MLCL_SHARED"], "data", "self-dialogue").glob("*.tsv*"))
    return (answer.pair for answer in ChatLog(table, Reading(history=history)).answers())


def held_out(split: str) -> list[list[ChatPair]]:
    """The default calibrator is fitted without a fifth of the dialogues. Each split has half."""
    half = {"valid": 0, "test": 5}[split]
    pairs = (
        p
        for p in itertools.islice(self_dialogue(3), _READ_PAIRS)
        if zlib.crc32(p.dialogue.encode()) % 10 == half
    )
    dialogues = [list(same) for _, same in itertools.groupby(pairs, lambda pair: pair.dialogue)]
    return random.Random(0).sample(dialogues, len(dialogues))


def as_record(pair: ChatPair, response: str | None = None) -> Record:
    return {"history": pair.history, "query": pair.query, "response": response or pair.response}


def as_messages(dialogue: list[ChatPair]) -> Record:
    return {"messages": [text for pair in dialogue[::2] for text in (pair.query, pair.response)]}


def _second_half(text: str) -> str:
    words = text.split()
    return " ".join(words[len(words) // 2 :] if len(words) > 3 else words)


def _turned_round(text: str) -> str:
    return " ".join(_OTHER_PERSON.get(word.lower(), word) for word in text.split())


def _stuck(text: str) -> str:
    words = text.split()
    return " ".join(words + words[-3:] * 4)


SPOILERS: dict[str, Callable[[ChatPair], str]] = {
    "echo: the query": lambda pair: pair.query,
    "echo: its second half": lambda pair: _second_half(pair.query),
    "echo: with I and you exchanged": lambda pair: f"So {_turned_round(pair.query)}",
    "loop: the answer three times": lambda pair: " ".join([pair.response] * 3),
    "loop: its last words over and over": lambda pair: _stuck(pair.response),
    "loop: the speaker's last turn": lambda pair: pair.history[-1],
}


def dropped(work: Path, records: Iterable[Record]) -> dict[str, Any]:
    """The share with its 95% Wilson interval, and the reasons."""
    from mlcl_plugins.api import clean_log

    write_lines(work / "log.jsonl", map(json.dumps, records))
    cleaned = clean_log(work / "log.jsonl", work / "kept.jsonl", rejected=work / "dropped.jsonl")
    reasons = Counter(json.loads(line)["reason"] for line in read_lines(work / "dropped.jsonl"))
    test = binomtest(reasons.total(), cleaned.records)
    interval = list(test.proportion_ci(method="wilson"))
    return {"records": test.n, "share": test.statistic, "interval": interval, "reasons": reasons}


@contextmanager
def forward_seconds() -> Iterator[list[float]]:
    """The CPU time of each forward pass of a pretrained model."""
    from transformers import PreTrainedModel

    seconds: list[float] = []
    call = PreTrainedModel.__call__

    def timed(*arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        output = call(*arguments, **options)
        seconds.append(time.process_time() - start)
        return output

    with mock.patch.object(PreTrainedModel, "__call__", timed):
        yield seconds


def accuracy(work: Path, split: str) -> dict[str, Any]:
    from mlcl_plugins.workflows.dialog import clean

    dialogues, chance = held_out(split), random.Random(0)
    sound = [as_record(chance.choice(dialogue)) for dialogue in dialogues[:PAIRS]]
    later = [chance.choice(dialogue[1:]) for dialogue in dialogues if len(dialogue) > 1][:FAULTS]
    swaps = zip(later, later[1:] + later[:1], strict=True)
    with mock.patch.object(clean, "open_judge", functools.cache(clean.open_judge)):
        results = {"swapped": dropped(work, (as_record(a, b.response) for a, b in swaps))}
        for name, spoil in SPOILERS.items():
            results[name] = dropped(work, (as_record(pair, spoil(pair)) for pair in later))
        results["sound conversations"] = dropped(work, map(as_messages, dialogues[-CONVERSATIONS:]))
        with forward_seconds() as seconds:  # the models are loaded by now
            start = time.process_time()
            results["sound pairs"] = dropped(work, sound)
            total = time.process_time() - start
    results["time"] = {"seconds": total, "forward": sum(seconds), "ratio": total / sum(seconds)}
    return results


def memory(work: Path) -> dict[str, Any]:
    """A constant stands in for the calibrator, whose memory would only add to both peaks."""
    command = [sys.executable, "-c", _WITH_A_STAND_IN]
    peaks = {}
    for size in (10_000, 100_000):
        records = map(as_record, itertools.islice(self_dialogue(0), size))
        write_lines(work / "log.jsonl", map(json.dumps, records))
        process = subprocess.Popen(command, cwd=work)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peaks[size] = usage.ru_maxrss / 1024
    return {"memory": {"MiB": peaks, "ratio": peaks[100_000] / peaks[10_000]}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["memory", "accuracy"], help="keep the other results")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # Memory comes first, since a child's peak counts this process's size at the fork.
        found = {} if args.only == "accuracy" else memory(Path(scratch))
        found |= {} if args.only == "memory" else accuracy(Path(scratch), args.split)
    write_json(RESULTS, (read_json(RESULTS) if RESULTS.exists() else {}) | found)
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
