"""What `mlcl dialog clean` costs sound logs, what it catches, and its speed and memory.

Needs MLCL_SHARED and the `dev` and `pretrained` extras. Writes benchmarks/out/clean.json.
Settings are chosen with `--half valid`, and the other half is reported.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import _cleaning_sets as sets

from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import write_json, write_lines

RESULTS = sets.OUT / "clean.json"
_JUDGED_ANSWERS = 500  # of each sound set, since the judge is slow
_SWAPPED = {"instructions": 999, "long answers": 50, "support": 250}
_RULES = """
from mlcl_plugins.api import clean_log
clean_log("log.jsonl", "kept.jsonl", rejected="dropped.jsonl", skip=["unfit"])
"""
_DUPLICATES = _RULES.replace('skip=["unfit"]', 'only=["duplicate"]')
_DATASKETCH = """
import json, re
from datasketch import MinHash, MinHashLSH

index, blank = MinHashLSH(threshold=0.8), MinHash()
with open("log.jsonl") as log, open("kept.jsonl", "w") as kept:
    for number, line in enumerate(log):
        words = re.findall(r"\\w+", " ".join(json.loads(line).values()).lower())
        sketch = blank.copy()
        sketch.update_batch({" ".join(pair).encode() for pair in zip(words, words[1:])} or [b""])
        if not index.query(sketch):
            index.insert(number, sketch)
            kept.write(line)
"""


def half_of(records: sets.Keyed, half: str) -> list[sets.Messages]:
    return [record for key, record in records if sets.is_in(half, key)]


def dropped(records: list[sets.Messages], **options: Any) -> dict[str, Any]:
    """Records that are word for word the same count once, so `duplicate` means a near one."""
    from mlcl_plugins.api import clean_records

    distinct = {json.dumps(record): record for record in records}.values()
    start = time.process_time()
    verdicts = clean_records(({"messages": record} for record in distinct), **options)
    reasons = Counter(verdict.reason for verdict in verdicts if verdict.reason)
    counts = {"dropped": reasons.total(), "of": len(verdicts), "reasons": reasons}
    return counts | {"seconds": round(time.process_time() - start, 1)}


def rules(half: str) -> dict[str, Any]:
    found = {
        f"sound: {name}": dropped(half_of(build(), half), skip=["unfit"])
        for name, build in sets.SOUND.items()
    }
    for name, faulty in sets.faults().items():
        found[name] = dropped(half_of(faulty, half), skip=["unfit", "duplicate"])
    for name in ("instructions", "word problems"):
        records = half_of(sets.SOUND[name](), half)
        held_out, others = records[::2], records[1::2]
        options = {"only": ["leaked"], "against": [{"messages": record} for record in held_out]}
        wrapped = [
            sets.chat(f"Task: {r[0]['content'].lower()}\nThink first.", "No.") for r in held_out
        ]
        found[f"leaked: {name}, reworded"] = dropped(wrapped, **options)
        found[f"sound: {name}, against others"] = dropped(others, **options)
        found[f"duplicate: {name}, retyped"] = dropped(
            [*records, *map(sets.retyped, records)], only=["duplicate"]
        )
    return found | {"sound: instructions, among cut ones": among_cuts(half)}


def among_cuts(half: str) -> dict[str, Any]:
    """In a log with many cuts a missing full stop counts as one, which may cost sound records."""
    from mlcl_plugins.api import clean_records

    sound, cut = half_of(sets.instructions(), half), half_of(sets.cut_by_a_limit(), half)
    verdicts = clean_records(({"messages": each} for each in sound + cut), only=["truncated"])
    return {"dropped": sum(bool(v.reason) for v in verdicts[: len(sound)]), "of": len(sound)}


def swapped(name: str, size: int, half: str) -> list[sets.Messages]:
    """Each context with another one's answer, paired as in the fit of the judge."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "preprocess"))
    import _tasks

    from mlcl_plugins.dialog.calibrator.judge import conversation_of

    data = Path(os.environ["MLCL_SHARED"], "data")
    sound = _tasks.sample(data, name, size, held_out=half == "test")
    return [list(map(dict, conversation_of(exchange))) for exchange in _tasks.swapped(sound)]


def judge(half: str) -> dict[str, Any]:
    """With the default settings. The seconds leave out those that the judge takes to load."""
    from unittest import mock

    from mlcl_plugins.workflows.dialog.clean import records as cleaning

    loaded, found = cleaning.open_judge("default"), {}
    loaded.fit([sets.chat("Write a poem about tea.", "A pot.")])  # both models load
    with mock.patch.object(cleaning, "open_judge", lambda _: loaded):
        for name, build in sets.SOUND.items():
            records = half_of(build(), half)
            answers = itertools.accumulate(len(sets.answers_in(record)) for record in records)
            enough = sum(count <= _JUDGED_ANSWERS for count in answers)
            found[f"judged: {name}"] = dropped(records[:enough])
        for name, size in _SWAPPED.items():
            found[f"judged: swapped {name}"] = dropped(swapped(name, size, half), only=["unfit"])
        refusals = {"real": sets.chatbots_refusals(), "stock": sets.answered_by(sets.REFUSALS)}
        for name, refused in refusals.items():  # the judge excuses some
            found[f"judged: {name} refusals"] = dropped(half_of(refused, half), skip=["duplicate"])
        for part in ("seen", "unseen"):
            for kind, records in sets.right_answers(part).items():
                found[f"judged: right answers, {part}, {kind}"] = dropped(records)
    return found


def speed(records: int) -> dict[str, Any]:
    """CPU seconds and peak memory of whole processes, which read the log and write what stays."""
    turns = [row[:2] for row in itertools.islice(sets.chat_pairs(), 300_000)]
    problems = [[m["content"] for m in record] for _, record in sets.word_problems()]

    def mixed(pairs: list[list[str]], size: int) -> list[str]:
        """Beyond the pairs that there are, each query gets other answers."""
        places = ((n % len(pairs), (n + n // len(pairs)) % len(pairs)) for n in range(size))
        return [json.dumps({"query": pairs[q][0], "response": pairs[r][1]}) for q, r in places]

    runs = [("chat", turns, 50_000), ("word problems", problems, 10_000)]
    found = {}
    with tempfile.TemporaryDirectory() as work:
        for name, pairs, size in [*runs, ("chat", turns, records)]:
            write_lines(Path(work, "log.jsonl"), mixed(pairs, size))
            peers = {"only duplicate": _DUPLICATES, "datasketch": _DATASKETCH}
            programs = {"all rules": _RULES} | (peers if size != records else {})
            for tool, program in programs.items():
                found[f"speed: {tool}, {size:,} of {name}"] = _timed(program, work, size)
    return found


def _timed(program: str, folder: str, records: int) -> dict[str, int]:
    """The child reads its own peak, since `ru_maxrss` would count this process's size too."""
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    before = os.times()
    printed = subprocess.check_output([sys.executable, "-c", f"{program}\n{peak}"], cwd=folder)
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return {"records a second": round(records / seconds), "MiB": int(printed) // 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", choices=["rules", "judge", "speed"], help="keep the other results"
    )
    parser.add_argument("--half", choices=["valid", "test"], default="test")
    parser.add_argument("--records", type=int, default=1_000_000, help="in the largest log")
    args = parser.parse_args()
    parts = {
        "rules": lambda: rules(args.half),
        "judge": lambda: judge(args.half),
        "speed": lambda: speed(args.records),
    }
    for name in [args.only] if args.only else parts:
        found = parts[name]()
        write_json(RESULTS, (read_json(RESULTS) if RESULTS.exists() else {}) | found)
        for measure, result in found.items():
            print(f"{measure:48}{json.dumps(result)}")


if __name__ == "__main__":
    main()
