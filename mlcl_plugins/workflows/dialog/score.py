"""A trained calibrator's scores of raw pairs, in lists or in a streamed table."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer
from mlcl_plugins.dialog.data.batches import batched, padded
from mlcl_plugins.dialog.data.pairs import open_pairs
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables import Row, write_table
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.models.loading import best_device, load

_SCORED_PAIRS, _SCORED_TOKENS = 256, 256
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class PairScore:
    """Each calibrator's score in [0, 1], and their mean."""

    ns: float
    pt: float
    pair: float
    predicted: float


SCORE_COLUMNS = [field.name for field in dataclasses.fields(PairScore)]


class Calibrator:
    """The three scorers of response quality. They read the first 256 tokens of each side."""

    def __init__(self, path: PathLike) -> None:
        self._task, model = load(path, "rank_calibration")
        self._device = best_device()
        symbols = self._task.target_dictionary.symbols
        self._scorer = FrozenScorer(
            model.calibrator, symbols, query_symbols=symbols, response_symbols=symbols
        ).to(self._device, torch.float32)

    def score(self, pairs: Iterable[tuple[str, str]]) -> list[PairScore]:
        """The scores of each (query, response), in order."""
        results = []
        for batch in batched(pairs, _SCORED_PAIRS):
            queries, responses = (self._encode(side) for side in zip(*batch, strict=True))
            owners = torch.arange(len(batch), device=self._device)
            scores = self._scorer(queries)(owners, responses).tolist()
            results += [PairScore(ns, pt, pair, (ns + pt + pair) / 3) for ns, pt, pair in scores]
        return results

    def _encode(self, texts: Sequence[str]) -> torch.Tensor:
        dictionary, encode = self._task.target_dictionary, self._task.tokenizer.encode
        rows = Ragged.of(
            [*map(dictionary.index, encode(text).split()[:_SCORED_TOKENS]), dictionary.eos()]
            for text in texts
        )
        return padded(rows, device=self._device)


def write_scored_table(calibrator: Path, pairs: Path, out: Path) -> None:
    protect_inputs([out], [calibrator, pairs])
    write_table(out, scored_table(calibrator, pairs))


def scored_table(calibrator: Path, pairs: Path) -> Iterator[list[str]]:
    """The header and the rows. A first pass finds every column, and any fault before a row."""
    names = dict.fromkeys(name for row in _rows(pairs) for name in row.fields)
    kept = [name for name in names if name not in SCORE_COLUMNS]
    scored = scored_rows(Calibrator(calibrator), pairs, quiet=True)
    yield kept + SCORE_COLUMNS
    for row, score in scored:
        numbers = [f"{value:.6f}" for value in dataclasses.astuple(score)]
        yield [row.fields.get(name, "") for name in kept] + numbers


def scored_rows(
    calibrator: Calibrator, pairs: Path, *, quiet: bool = False
) -> Iterator[tuple[Row, PairScore]]:
    for rows in batched(_rows(pairs, quiet=quiet), _ROWS_AT_ONCE):
        scores = calibrator.score((row.cells["query"], row.cells["response"]) for row in rows)
        yield from zip(rows, scores, strict=True)


def _rows(pairs: Path, *, quiet: bool = False) -> Iterator[Row]:
    if str(pairs) == "-" or pairs.is_fifo():
        raise InputError(f"{pairs} is a pipe, and the table is read twice. Save it to a file.")
    row = None
    for row in open_pairs(pairs, labelled=False, quiet=quiet):
        yield row
    if row is None:
        raise InputError(f"{pairs} has a header and no pairs. Add some.")
