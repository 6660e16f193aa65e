"""The documents' titles and texts, each compressed alone so that one can be read at a time."""

import json
import zlib
from array import array
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.forest.store import damaged, map_array, save_array
from mlcl_plugins.clir.search.collection import read_documents

TEXT_FILES = ("texts.records", "texts.starts")


def save_texts(folder: Path, corpus: Path) -> None:
    """In the corpus's order, which is the index's."""
    starts = array("q", [0])
    with open(folder / "texts.records", "wb") as records:
        for _, _, title, text in read_documents(corpus, quiet=True):
            record = json.dumps([title, text], ensure_ascii=False).encode(errors="replace")
            starts.append(starts[-1] + records.write(zlib.compress(record)))
    save_array(folder / "texts.starts", np.array(starts), "<i8")


class Texts:
    def __init__(self, folder: Path, size: int) -> None:
        self._path = folder / "texts.records"
        self._starts = map_array(folder / "texts.starts", "<i8", size + 1)
        self._records = map_array(self._path, "u1", int(self._starts[-1]))

    def __getitem__(self, document: int) -> tuple[str, str]:
        """Its title and its text."""
        record = self._records[self._starts[document] : self._starts[document + 1]]
        try:
            title, text = json.loads(zlib.decompress(record.data))
        except (zlib.error, ValueError):
            raise damaged(self._path) from None
        return title, text
