"""A mapping from strings to JSON values, in arrays on disk. Opening it reads nothing."""

import bisect
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mlcl_plugins.clir.forest.packed import starts
from mlcl_plugins.clir.forest.store import damaged, map_array, save_array


def save_lookup(stem: Path, values: Mapping[str, object]) -> None:
    """Records of a key, a line break and its value, in the order of the keys' checksums."""
    keys = sorted(values, key=_checksum)
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    records = [f"{key}\n{encode(values[key])}".encode() for key in keys]
    save_array(stem.with_suffix(".sums"), np.array([_checksum(key) for key in keys]), "<i8")
    save_array(stem.with_suffix(".starts"), starts([len(record) for record in records]), "<i8")
    stem.with_suffix(".records").write_bytes(b"".join(records))


class Lookup(Mapping[str, Any]):
    """Safe to share between threads."""

    def __init__(self, stem: Path) -> None:
        self._path = stem.with_suffix(".records")
        sums = stem.with_suffix(".sums")
        size = sums.stat().st_size // 8 if sums.exists() else 0
        self._sums = map_array(sums, "<i8", size)
        # One value is read several times faster from a memoryview than from an array.
        self._each_sum = self._sums.data
        self._starts = map_array(stem.with_suffix(".starts"), "<i8", size + 1).data
        self._records = map_array(self._path, "u1", self._starts[-1]).data

    def __len__(self) -> int:
        return len(self._sums)

    def __iter__(self) -> Iterator[str]:
        return (self._record(place).partition(b"\n")[0].decode() for place in range(len(self)))

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        checksum, sums = _checksum(key), self._each_sum
        place = bisect.bisect_left(sums, checksum)
        while place < len(sums) and sums[place] == checksum:
            opening = _encoded(f"{key}\n")
            if (record := self._record(place)).startswith(opening):
                try:
                    return json.loads(record[len(opening) :].decode())
                except ValueError:
                    raise damaged(self._path) from None
            place += 1
        return default

    def may_have(self, keys: Sequence[str]) -> np.ndarray:
        """(keys,) bool, by checksums alone."""
        sums = np.fromiter(map(zlib.crc32, map(str.encode, keys)), np.int64, len(keys))
        return self._sums.searchsorted(sums) < self._sums.searchsorted(sums, "right")

    def _record(self, place: int) -> bytes:
        return bytes(self._records[self._starts[place] : self._starts[place + 1]])


def _checksum(key: str) -> int:
    return zlib.crc32(_encoded(key))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # a command line may hold bytes that are no text
