"""What the converters of checkable tasks share: chat records, in three splits."""

import argparse
import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from _download import run

from mlcl_plugins.files.errors import note
from mlcl_plugins.files.writing import write_lines

Record = dict[str, Any]
Group = Sequence[Record]  # records that must stay in one split


def exchange(query: str, answer: str) -> Record:
    turns = {"user": query, "assistant": answer}
    return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}


def convert(
    read: Callable[[Path | None], list[Group]],
    description: str | None,
    *,
    train: int,
    valid: int,
    test: int,
) -> None:
    """Run a converter's command line. The numbers are the default sizes of the splits."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", required=True, type=Path, help="the folder to write")
    parser.add_argument("--source", type=Path, help="a local copy, instead of a download")
    for split, size in {"train": train, "valid": valid, "test": test}.items():
        parser.add_argument(
            f"--{split}", type=int, default=size, help=f"records; {size} by default"
        )
    args = parser.parse_args()

    def main() -> None:
        groups, chance = read(args.source), random.Random(1)
        chance.shuffle(groups)
        held_out = [group[0] for group in groups[: args.test + args.valid]]
        rest = [record for group in groups[len(held_out) :] for record in group]
        chance.shuffle(rest)
        splits = {
            "train": rest[: args.train],
            "valid": held_out[args.test :],
            "test": held_out[: args.test],
        }
        for split, records in splits.items():
            lines = (json.dumps(record, ensure_ascii=False) for record in records)
            write_lines(args.out / f"{split}.jsonl", lines)
            note(f"wrote {len(records):,} records to {args.out / f'{split}.jsonl'}")

    run(main)
