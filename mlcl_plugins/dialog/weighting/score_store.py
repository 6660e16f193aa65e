"""Token scores on disk: memory-mapped, token for token with the training responses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged
from mlcl_plugins.dialog.weighting.losses import Spread, contrast_weights, pair_weights, spread_of
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import read_manifest, whole_folder

SCORES_KIND, _VERSION = "token scores", 1
NEUTRAL = 0.5  # as the score of every word, it gives each the contrast weight 1
_BLOCK = 2**20


@dataclass(frozen=True)
class TokenScores:
    columns: np.ndarray  # (tokens, k): one for each scorer; q_t is their mean
    sizes: np.ndarray
    spread: Spread  # of q_t over the words
    final: bool  # a baseline's weights, to be used as they are
    pair_columns: np.ndarray | None  # (pairs, k): the scores of the true responses
    pair_unit: float = 0.0  # their least deviation: scores that hardly differ stay so

    def pair_means(self) -> np.ndarray:
        if self.pair_columns is None:
            raise InputError(
                "these weights hold no scores of whole pairs, which --pair-contrast needs. "
                "Run `mlcl dialog weigh` again, or give --pair-contrast 0."
            )
        return self.pair_columns.mean(1)

    def pair_spread(self) -> Spread:
        mean, deviation = spread_of(torch.from_numpy(self.pair_means()))
        return Spread(mean, max(deviation, self.pair_unit))

    def means(self) -> np.ndarray:
        return self.columns.mean(1)

    def contrasted(self, responses: Ragged, *, temperature: float, pair: float) -> np.ndarray:
        """(tokens,) the weights of `--token-weights contrast`, with `--pair-contrast`."""
        scores, words = torch.from_numpy(self.means()), torch.from_numpy(responses.flat != EOS)
        weights = contrast_weights(scores, words, temperature=temperature).numpy()
        if pair:
            by_pair = torch.from_numpy(self.pair_means())
            factors = pair_weights(by_pair, contrast=pair, spread=self.pair_spread()).numpy()
            weights *= np.repeat(factors, self.sizes)
        return weights

    def by_response(self) -> list[Ragged]:
        return [Ragged(column, self.sizes) for column in self.columns.T]


@contextmanager
def writing_scores(
    path: PathLike,
    pairs: Pairs,
    *,
    columns: int,
    method: dict[str, object],
    final: bool = False,
    pair_columns: np.ndarray | None = None,
    pair_unit: float = 0.0,
) -> Iterator[np.ndarray]:
    """Yield a (tokens, columns) array to fill. `method` records how the scores were made."""
    with whole_folder(path, kind=SCORES_KIND, version=_VERSION) as (folder, manifest):
        tokens = pairs.responses.flat
        file = folder / "scores.npy"
        np.lib.format.open_memmap(file, "w+", np.float32, (len(tokens), columns))
        _reserve(file)
        scores = np.load(file, mmap_mode="r+")
        yield scores
        scores.flush()
        manifest.update(data=pairs.fingerprint(), **_spread_over_words(scores, tokens)._asdict())
        manifest.update(final=final, method=method, pair_scores=pair_columns is not None)
        if pair_columns is not None:
            np.save(folder / "pairs.npy", pair_columns.astype(np.float32))
            manifest.update(pair_unit=pair_unit)


def scores_belong_to(path: PathLike, pairs: Pairs) -> bool:
    return _manifest(path)["data"] == pairs.fingerprint()


def read_scores(path: PathLike, pairs: Pairs) -> TokenScores:
    manifest = _manifest(path)
    if not scores_belong_to(path, pairs):
        raise InputError(
            f"{path} holds scores for other training pairs, or for the other direction. "
            "Run `mlcl dialog weigh` on this data."
        )
    columns = _mapped(Path(path, "scores.npy"))
    pair_columns = _mapped(Path(path, "pairs.npy")) if manifest.get("pair_scores") else None
    spread = Spread(manifest["mean"], manifest["deviation"])
    sizes, unit = pairs.responses.sizes, manifest.get("pair_unit", 0.0)
    return TokenScores(columns, sizes, spread, manifest["final"], pair_columns, unit)


def _manifest(path: PathLike) -> dict[str, Any]:
    return read_manifest(path, kind=SCORES_KIND, version=_VERSION, made_by="mlcl dialog weigh")


def _spread_over_words(scores: np.ndarray, tokens: np.ndarray) -> Spread:
    count, total, squares = 0, 0.0, 0.0
    for start in range(0, len(tokens), _BLOCK):
        block = slice(start, start + _BLOCK)
        values = scores[block].mean(1, dtype=np.float64)[tokens[block] != EOS]
        count += len(values)
        total += values.sum()
        squares += (values**2).sum()
    mean, mean_square = total / max(count, 1), squares / max(count, 1)
    return Spread(mean, max(mean_square - mean**2, 0) ** 0.5)


def _mapped(file: Path) -> np.ndarray:
    try:
        return np.load(file, mmap_mode="r")
    except (ValueError, EOFError, FileNotFoundError):
        raise InputError(f"{file} is damaged. Run `mlcl dialog weigh` again.") from None


def _reserve(file: Path) -> None:
    """Fill a sparse file, since a full disk under a memory map is a crash and not an error."""
    with open(file, "r+b") as stream:
        while block := stream.read(_BLOCK):
            stream.seek(-len(block), 1)
            stream.write(block)
