"""The documents' titles, texts and fields, and which documents have a field's value.

Each document is compressed alone, so that one can be read at a time.
"""

import hashlib
import json
import zlib
from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.forest.store import damaged, map_array, save_array
from mlcl_plugins.clir.search.collection import read_documents
from mlcl_plugins.clir.search.fields import Fields, as_text
from mlcl_plugins.files.errors import excerpt

Filter = Mapping[str, Sequence[str]]  # a document passes if each field has one of the values

TEXT_FILES = ("texts.records", "texts.starts", "fields.keys", "fields.documents")


def parse_filter(conditions: Iterable[str], separator: str) -> dict[str, list[str]]:
    """Each condition is a field's name, the separator and a value. Raises ValueError if not."""
    filter: dict[str, list[str]] = {}
    for condition in conditions:
        name, _, value = (part.strip() for part in condition.partition(separator))
        if not (name and value):
            raise ValueError(f"{excerpt(condition)} is not NAME{separator}VALUE")
        filter.setdefault(name, []).append(value)
    return filter


def save_texts(folder: Path, corpus: Path) -> list[str]:
    """In the corpus's order, which is the index's. Returns the names of the fields."""
    starts, keys, owners = array("q", [0]), array("q"), array("i")
    names: dict[str, None] = {}
    with open(folder / "texts.records", "wb") as records:
        for number, document in enumerate(read_documents(corpus, fields=True, quiet=True)):
            values = [document.title, document.text, document.fields]
            record = json.dumps(values, ensure_ascii=False).encode(errors="replace")
            starts.append(starts[-1] + records.write(zlib.compress(record)))
            for name, value in document.fields.items():
                names[name] = None
                for item in value if isinstance(value, list) else [value]:
                    keys.append(_key(name, as_text(item)))
                    owners.append(number)
    order = np.argsort(keys, kind="stable")
    save_array(folder / "texts.starts", np.array(starts), "<i8")
    save_array(folder / "fields.keys", np.array(keys)[order], "<i8")
    save_array(folder / "fields.documents", np.array(owners)[order], "<i4")
    return list(names)


class Texts:
    def __init__(self, folder: Path, size: int, *, has_fields: bool) -> None:
        self._path, self._size = folder / "texts.records", size
        self._starts = map_array(folder / "texts.starts", "<i8", size + 1)
        self._records = map_array(self._path, "u1", int(self._starts[-1]))
        if has_fields:
            count = (folder / "fields.keys").stat().st_size // 8
            self._keys = map_array(folder / "fields.keys", "<i8", count)
            self._owners = map_array(folder / "fields.documents", "<i4", count)

    def __getitem__(self, document: int) -> tuple[str, str, Fields]:
        """Its title, its text and its fields, which a bundle of version 1 lacks."""
        record = self._records[self._starts[document] : self._starts[document + 1]]
        try:
            title, text, *fields = json.loads(zlib.decompress(record.data))
        except (zlib.error, ValueError):
            raise damaged(self._path) from None
        return title, text, dict(*fields)

    def passing(self, filter: Filter) -> np.ndarray:
        """(documents,) bool."""
        passes = np.ones(self._size, bool)
        for name, values in filter.items():
            has_one = np.zeros(self._size, bool)
            for key in (_key(name, value) for value in values):
                own = slice(self._keys.searchsorted(key), self._keys.searchsorted(key, "right"))
                has_one[self._owners[own]] = True
            passes &= has_one
        return passes


def _key(name: str, value: str) -> int:
    digest = hashlib.blake2b(f"{name}\0{value}".encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
