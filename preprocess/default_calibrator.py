"""Fit the heads of the ready calibrator, `default`.

DATA holds the folders self-dialogue, topical-chat and dbdc3, as their converters' --source takes
them; those that _tasks.py reads; and rated-turns, which only says what to leave out. Chit-Chat
comes from its package.
"""

import argparse
import itertools
import random
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import _tasks
import chitchat
import dbdc3
import self_dialogue
import topical_chat
from _dialogues import Pair
from _download import run
from _signal_heads import fit_signal_heads

from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT_PATH, ENCODERS
from mlcl_plugins.dialog.calibrator.pretrained.calibrator import PretrainedCalibrator, prior_for
from mlcl_plugins.dialog.calibrator.pretrained.examples import RatedPair, examples_of
from mlcl_plugins.dialog.calibrator.pretrained.feature_store import stored_features
from mlcl_plugins.dialog.calibrator.pretrained.features import FeatureReader
from mlcl_plugins.dialog.calibrator.pretrained.fitting import fit_heads
from mlcl_plugins.dialog.calibrator.pretrained.heads import Heads
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.reading import numbered_lines, parse_json

_PAIRS = {"self-dialogue": 1000, "topical-chat": 400, "chit-chat": 100}
_MOST_WORDS = 30
_LONG_CHATS = 400

Chat = list[RatedPair]


def rated_turns(data: Path) -> Iterator[dict]:
    paths = sorted((data / "rated-turns").glob("*.jsonl*"))
    if not paths:
        raise InputError(f"{data}/rated-turns has no .jsonl file. Give the folder that holds it.")
    for path in paths:
        yield from (parse_json(line, f"{path}:{number}") for number, line in numbered_lines(path))


def unshared_with_rated_turns(data: Path) -> Callable[[Chat], bool]:
    """The test of whether a chat has none of their turns, whatever its case and punctuation."""
    turns = {t for r in rated_turns(data) for t in (*r["history"], r["query"], r["response"])}
    tested = set(map(_letters, turns))
    return lambda chat: tested.isdisjoint(map(_letters, {t for p in chat for t in p.exchange[:2]}))


def dialogues(pairs: Iterable[Pair]) -> Iterator[Chat]:
    """Each dialogue's pairs, with three earlier turns and any rating from 1 to 5."""
    for name, rows in itertools.groupby(pairs, lambda pair: pair.dialogue):
        turns: list[str] = []
        found = []
        for row in rows:
            turns += [row.query] if turns[-1:] != [row.query] else []
            exchange = Exchange(row.query, row.response, tuple(turns[-4:-1]))
            rating = [(float(row.quality) - 1) / 4] if row.quality[:1].isdigit() else []
            found.append(RatedPair(exchange, name, *rating))  # type: ignore[arg-type]
            turns.append(row.response)
        yield found


def is_held_out(chat: Chat) -> bool:
    """A fifth of the unrated dialogues are kept for measuring."""
    return zlib.crc32(chat[0].dialogue.encode()) % 5 == 0


def unrated_sample(chats: list[Chat], size: int) -> list[RatedPair]:
    """Two distant pairs from each of some dialogues, with histories of every length."""
    draw, sample = random.Random(0), []
    for chat in draw.sample(chats, len(chats)):
        short = [n for n, pair in enumerate(chat) if all(map(_is_short, pair.exchange[:2]))]
        distant = [both for both in itertools.combinations(short, 2) if both[1] - both[0] >= 5]
        for place in draw.choice(distant) if distant else ():
            exchange = chat[place].exchange
            history = exchange.history[draw.choice([0, 0, 1, 2, 3]) :]
            sample.append(chat[place]._replace(exchange=exchange._replace(history=history)))
        if len(sample) >= size:
            break
    return sample


def training_pairs(
    data: Path, is_unshared: Callable[[Chat], bool], share: float
) -> list[RatedPair]:
    """A sample of each unrated corpus, and then DBDC3's rated pairs."""
    corpora = {
        "self-dialogue": self_dialogue.read(data / "self-dialogue"),
        "topical-chat": topical_chat.read(data / "topical-chat"),
        "chit-chat": chitchat.read(None),
    }
    pairs = []
    for name, corpus in corpora.items():
        chats = [chat for chat in dialogues(corpus) if not is_held_out(chat) and is_unshared(chat)]
        pairs += unrated_sample(chats, round(share * _PAIRS[name]))
    rated = list(filter(is_unshared, dialogues(dbdc3.read(data / "dbdc3"))))
    return [*pairs, *itertools.chain(*rated[:: round(1 / share)])]


def long_chat(data: Path, is_unshared: Callable[[Chat], bool], share: float) -> list[Exchange]:
    found = _tasks.sample(data, "long chat", round(share * _LONG_CHATS), held_out=False)
    return [exchange for exchange in found if is_unshared([RatedPair(exchange, "")])]


def chat_heads(pairs: list[RatedPair], features: Path | None) -> Heads:
    examples = examples_of(pairs, most=sum(_PAIRS.values()))
    read = FeatureReader(ENCODERS)
    return fit_heads(examples, stored_features(read, examples.exchanges, features)).heads


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.lower())


def _is_short(text: str) -> bool:
    return 0 < len(text.split()) <= _MOST_WORDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=DEFAULT_PATH, help="the checkpoint to write")
    parser.add_argument("--features", type=Path, help="a file to keep features in, for a rerun")
    parser.add_argument(
        "--keep-chat-heads",
        action="store_true",
        help="take them from the present `default`, since they cost most of the time",
    )
    parser.add_argument("--share", type=float, default=1, help="of each set, for a trial")
    args = parser.parse_args()
    if not 0.01 <= args.share <= 1:
        raise InputError(f"--share is {args.share}. Give one from 0.01 to 1.")
    if args.share < 1 and args.out == DEFAULT_PATH:
        raise InputError("a trial must not replace `default`. Give --out with --share.")

    is_unshared = unshared_with_rated_turns(args.data)
    pairs = training_pairs(args.data, is_unshared, args.share)
    read = FeatureReader(ENCODERS, whole=True)
    heads = prior_for(read) if args.keep_chat_heads else None
    chat = PretrainedCalibrator(read, heads or chat_heads(pairs, args.features))
    small_talk = [pair.exchange for pair in pairs if not pair.is_judged]
    longer = long_chat(args.data, is_unshared, args.share)
    signal_heads = fit_signal_heads(chat, args.data, small_talk, longer, share=args.share)
    chat.save(args.out, signal_heads=signal_heads)
    note(f"wrote {args.out}")


if __name__ == "__main__":
    run(main)
