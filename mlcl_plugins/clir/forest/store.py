"""Arrays and forests on disk: written as a stream, and memory-mapped for reading."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from mlcl_plugins.clir.forest.packed import Forest, Names, Vocabulary
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import whole_file

_TYPES = {name: "<f4" if name == "feature_values" else "<i4" for name in Forest._fields}


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Run the command that made its folder again.")


def save_array(path: Path, values: np.ndarray, dtype: str) -> None:
    path.write_bytes(np.ascontiguousarray(values, dtype).data)


def map_array(path: Path, dtype: str, length: int) -> np.ndarray:
    """Pages load on demand. Copy-on-write spares numba a second compilation for read-only."""
    if not path.is_file() or path.stat().st_size != length * np.dtype(dtype).itemsize:
        raise damaged(path)
    return np.asarray(np.memmap(path, dtype, mode="c")) if length else np.empty(0, dtype)


def save_values(path: Path, content: object) -> None:
    with whole_file(path) as stream:
        stream.write(json.dumps(content, ensure_ascii=False))


def load_values(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        raise damaged(path) from None


def save_names(path: Path, names: Names) -> None:
    save_values(path, [names.words.strings, names.features.strings, names.vectors])


def load_names(path: Path) -> Names:
    words, features, vectors = load_values(path)
    return Names(Vocabulary(words), Vocabulary(features), vectors)


def save_forests(folder: Path, forests: Iterable[Forest]) -> None:
    """One file for each of a forest's arrays, and a table of where each forest ends in them."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        streams = [stack.enter_context(open(folder / name, "wb")) for name in Forest._fields]
        table = stack.enter_context(open(folder / "ends", "wb"))
        ends = np.zeros(len(streams), "<i8")
        table.write(ends.tobytes())
        for forest in forests:
            for stream, part, dtype in zip(streams, forest, _TYPES.values(), strict=True):
                stream.write(np.asarray(part, dtype).tobytes())
            ends += [len(part) for part in forest]
            table.write(ends.tobytes())


class StoredForests:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        width = len(Forest._fields)
        rows = (folder / "ends").stat().st_size // (8 * width) if (folder / "ends").exists() else 0
        self._ends = map_array(folder / "ends", "<i8", max(rows, 1) * width).reshape(-1, width)
        self._arrays = [
            map_array(folder / name, dtype, length)
            for (name, dtype), length in zip(_TYPES.items(), self._ends[-1].tolist(), strict=True)
        ]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> Forest:
        bounds = zip(self._arrays, *self._ends[[number, number + 1]].tolist(), strict=True)
        return Forest._make(part[begin:end] for part, begin, end in bounds)

    def __iter__(self) -> Iterator[Forest]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple:
        return StoredForests, (self._folder,)  # loader processes map the files themselves
