"""A judge as the CNN's teacher. It is slow, so it scores a sample, once.

It is asked only about responses that share no rare word with their context. The CNN sees shared
words by itself, and what it has to be taught is which new ones fit.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mlcl_plugins.dialog.calibrator.echo_negatives import RareWords
from mlcl_plugins.dialog.calibrator.judge import Judge, conversation_of, in_unit_range
from mlcl_plugins.dialog.calibrator.levels import Contrasts
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.tokens import Pairs
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import kind_of, read_manifest, whole_folder

_KIND, _VERSION = "teacher scores", 1
_BLOCK = 128  # contexts that exchange their responses, so that the teacher reads each alone once


def pairs_to_score(pairs: Pairs, rare_words: RareWords, *, most: int) -> np.ndarray:
    """(n, 2) with 2n <= most: a row, and another whose response it is given too. One vocabulary."""

    def is_new(row: int, other: int) -> bool:
        return not rare_words.shared(pairs.queries[row], pairs.responses[other])

    def swaps(block: Sequence[int]) -> Iterator[tuple[int, int]]:
        for place, row in enumerate(block):
            for other in (*block[place + 1 :], *block[:place]):
                differs = not np.array_equal(pairs.responses[row], pairs.responses[other])
                if differs and is_new(row, other):
                    yield row, other
                    break

    shuffled = np.random.default_rng(0).permutation(len(pairs)).tolist()
    rows = itertools.islice((row for row in shuffled if is_new(row, row)), most // 2)
    found = [swap for block in batched(rows, _BLOCK) for swap in swaps(block)]
    return np.array(found, np.int64).reshape(-1, 2)


def write_teacher_scores(
    out: PathLike,
    judge: Judge,
    *,
    rows: np.ndarray,
    pairs: Sequence[ChatPair],
    fingerprint: str,
) -> None:
    """`rows` are `pairs_to_score`, as places in `pairs`."""
    with whole_folder(out, kind=_KIND, version=_VERSION) as (folder, manifest):
        asked = [
            conversation_of(replace(pairs[both[0]], response=pairs[n].response))
            for both in rows
            for n in both
        ]
        shown = tqdm(asked, "scoring", unit=" pairs", disable=None, leave=False)
        scores = in_unit_range(np.vstack(list(map(judge.columns, batched(shown, 2 * _BLOCK)))))
        np.save(folder / "rows.npy", rows)
        np.save(folder / "scores.npy", scores.reshape(len(rows), 2, -1).astype(np.float32))
        manifest.update(data=fingerprint)


class Teacher:
    """`pairs` are in the CNN's ids, and `fingerprint` is that of the folder's."""

    def __init__(self, path: PathLike, pairs: Pairs, *, fingerprint: str) -> None:
        if kind_of(path) == "teacher vectors":
            raise InputError(
                f"{path} holds a sentence encoder's vectors, and only a calibrator can teach. "
                "Write a new folder with `mlcl dialog teach`, or drop --teacher-path."
            )
        manifest = read_manifest(path, kind=_KIND, version=_VERSION, made_by="mlcl dialog teach")
        if manifest["data"] != fingerprint:
            raise InputError(f"{path} is for other pairs. Run `mlcl dialog teach` on this data.")
        self._responses = pairs.responses
        rows, self._scores = np.load(Path(path, "rows.npy")), np.load(Path(path, "scores.npy"))
        self._asked = {row: (place, other) for place, (row, other) in enumerate(rows.tolist())}

    def lesson(self, batch: Contrasts) -> tuple[np.ndarray, np.ndarray]:
        """Add the swaps that it scored. Returns (n, 2) places and their (n, 2, scorers) scores."""
        places, asked = [], []
        for (true, _), (row, _) in zip(batch.sampled, batch.rows, strict=True):
            if row in self._asked:
                place, other = self._asked[row]
                places.append((true, batch.answer(self._responses[other], to=batch.owners[true])))
                asked.append(place)
        return np.array(places, np.int64).reshape(-1, 2), self._scores[asked]
