"""The demo's task: confirm a table booking with all of its details.

`python bookings.py FOLDER` makes up a log, from model-written templates. Its agents are often in a
hurry, and leave details out. Nothing marks those answers. `score` is the checker for the report,
and takes no part in training.
"""

import json
import random
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
TIMES = [f"{hour}:{minute}" for hour in range(5, 10) for minute in ("00", "15", "30", "45")]
PARTIES = ["two", "three", "four", "five", "six", "seven", "eight", "nine"]
WISHES = {  # those of the test never occur in training
    "train": ["high chair", "window seat", "birthday cake", "vegan menu", "quiet corner", "booth"],
    "valid": ["garden view", "wine list", "gift card"],
    "test": ["parking space", "cheese board", "children's menu", "candle"],
}
REQUESTS = [
    "A table for {party} on {day} at {time}, please. We would like a {wish}.",
    "Can we come on {day} at {time}? We are {party}, and need a {wish}.",
    "I need a table with a {wish}, for {party} people, at {time} on {day}.",
]
SIZES = {"train": 400, "valid": 40, "test": 60}


def booking(split: str, chance: random.Random) -> tuple[str, str]:
    choices = {"day": DAYS, "time": TIMES, "party": PARTIES, "wish": WISHES[split]}
    day, time, party, wish = details = [chance.choice(values) for values in choices.values()]
    request = chance.choice(REQUESTS).format(**dict(zip(choices, details, strict=True)))

    def unless_hurried(words: str, share: float) -> str:
        return "" if split == "train" and chance.random() < share else words

    when = f"on {day}" + unless_hurried(f" at {time}", 0.2)
    extras = unless_hurried(f" for {party}", 0.3) + unless_hurried(f", with a {wish}", 0.6)
    return request, f"Your table is booked {when}{extras}."


def score(conversations: Sequence[Sequence[Mapping[str, str]]]) -> list[float]:
    """1 for an answer that has every detail of its request, and else 0."""
    details = [*DAYS, *TIMES, *PARTIES, *(wish for own in WISHES.values() for wish in own)]
    return [
        float(all(detail in answer["content"] for detail in details if detail in asked["content"]))
        for *_, asked, answer in conversations
    ]


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for split, size in SIZES.items():
        chance = random.Random(split)
        pairs = (booking(split, chance) for _ in range(size))
        lines = (json.dumps({"prompt": asked, "completion": said}) for asked, said in pairs)
        (folder / f"{split}.jsonl").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
