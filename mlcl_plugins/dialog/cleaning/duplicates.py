"""Records that repeat an earlier one, with the index on disk.

A record has two sides: what was asked, and what was answered. If both differ it is another example,
however alike the words are. So one side of a duplicate is the same, and the other is nearly so.
"""

import hashlib
import json
import re
import sqlite3
import zlib
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mlcl_plugins.dialog.cleaning.words import plain, says, words_of
from mlcl_plugins.dialog.data.logs import Record
from mlcl_plugins.dialog.data.logs.messages import attachments
from mlcl_plugins.dialog.data.repetition import copied_share

_FIGURES_AND_SIGNS = re.compile(r"\d+(?:[.,:]\d+)*|[^\w\s.,;:!?'\"’“”…。、！？]")
_CLAUSE = re.compile(r"[^\n.;:!?\"“”。！？：]+")
_LEAST_SHARED, _LEAST_SHARED_OF_A_CLAUSE = 0.85, 0.75  # of the bigrams
_SHORT_ANSWER = 20  # words; many different questions have the same short answer
_FEWEST_WORDS = 5  # in a side that may differ


class Sides(NamedTuple):
    asked: list[str]
    answered: list[str]
    attached: list[str]  # images, calls of tools and the like, which must be the same

    @classmethod
    def of(cls, record: Record) -> "Sides":
        pairs = [answer.pair for answer in record.answers]
        answered = [text for pair in pairs for text in (pair.response, pair.rejected) if text]
        turns = dict.fromkeys(turn.content for pair in pairs for turn in pair.context)
        row = record.rows[0]
        attached = attachments({**row.fields, **row.values})
        if not answered:  # only calls, so no pair holds the turns
            turns = dict.fromkeys(
                row.cells.get(name, "") for name in ("system", "messages", "query")
            )
        asked = [text for text in turns if text not in answered[:-1]]
        return cls(asked, answered, attached)

    def digests(self) -> tuple[int, int]:
        """One for each side. A record has one of them in common with its duplicate."""
        return _digest(self.asked), _digest(self.answered)


class Duplicates:
    """Remembers records in a new file at `path`."""

    def __init__(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self._store = sqlite3.connect(path)
        self._store.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000;"
            "CREATE TABLE keys (key INTEGER PRIMARY KEY, record INTEGER);"
            "CREATE TABLE records (place INTEGER, sides TEXT);"
        )

    def close(self) -> None:
        self._store.close()

    def original_of(self, sides: Sides, place: int, *, faults: bytes = b"") -> int | None:
        """The place of an earlier record like this. If there is none, this one is remembered.

        A record is like no other with different `faults`, so a bad one costs no good one its place.
        """
        signs = _FIGURES_AND_SIGNS.findall("\n".join(sides.asked + sides.answered))
        exact = _number(repr((signs, sides.attached, faults)))
        asked, answered = sides.digests()
        keys = [hash((exact, asked, answered))]
        keys += [hash((exact, asked, least)) for least in _min_hashes(sides.answered)]
        keys += [hash((exact, least, answered)) for least in _min_hashes(sides.asked)]
        found = self._store.execute(
            "SELECT key, place, sides FROM keys JOIN records ON record = records.rowid "
            f"WHERE key IN ({', '.join('?' * len(keys))}) ORDER BY record",
            keys,
        )
        for key, earlier, texts in found:
            if key == keys[0] or _are_alike(sides, Sides(*json.loads(texts))):
                return earlier
        row = self._store.execute("INSERT INTO records VALUES (?, ?)", (place, json.dumps(sides)))
        rows = [(key, row.lastrowid) for key in keys]
        self._store.executemany("REPLACE INTO keys VALUES (?, ?)", rows)
        return None


def _number(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


def _digest(texts: Sequence[str]) -> int:
    return _number("\n".join(plain(text) or text for text in texts))


def _min_hashes(texts: Sequence[str]) -> tuple[int, ...]:
    """Two MinHashes of the bigrams (Broder, 1997). Texts that share 90% agree in one at 99%."""
    words = " ".join(plain(text) for text in texts).encode().split()
    hashes = list(map(hash, pairwise(map(zlib.crc32, words))))
    return (min(hashes), max(hashes)) if len(words) >= _FEWEST_WORDS else ()


def _are_alike(first: Sides, second: Sides) -> bool:
    """Of two records with one side in common."""
    asks_the_same = _digest(first.asked) == _digest(second.asked)
    one, other = ("\n".join(s.answered if asks_the_same else s.asked) for s in (first, second))
    own, theirs = set(words_of(one)), set(words_of(other))
    if says("negation", " ".join(own ^ theirs)):
        return False
    is_short = len(words_of(" ".join(first.answered))) < _SHORT_ANSWER
    if is_short and not (own < theirs or own > theirs):
        return False  # words were replaced or moved, and not just added
    return _is_covered(one, other) and _is_covered(other, one)


def _is_covered(text: str, other: str) -> bool:
    """Clause by clause, since a long instruction would outweigh the short text that it is about."""
    words, theirs = words_of(other), set(map(words_of, _CLAUSE.findall(other)))
    own = set(map(words_of, set(_CLAUSE.findall(text)))) - theirs - {()}
    are_shared = (copied_share(words, clause) >= _LEAST_SHARED_OF_A_CLAUSE for clause in own)
    return copied_share(words, words_of(text)) >= _LEAST_SHARED and all(are_shared)
