"""A sentence encoder as the calibrators' teacher. It runs once, so rollouts stay fast.

Two linear heads on its vectors give soft targets for any pairing of a training query with a
training response: relevance for D^ns and, where pairs are rated, quality for D^pt.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from mlcl_plugins.dialog.calibrator.levels import Contrasts
from mlcl_plugins.dialog.calibrator.rating_prior import LEAST_RATED
from mlcl_plugins.dialog.data.tokens import Pairs
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import read_manifest, whole_folder

_KIND, _VERSION = "teacher vectors", 1
_FITTED_PAIRS = 40_000
_BLOCK = 4096
_PENALTIES = np.logspace(-1, 3, 9)


def write_teacher(
    out: PathLike,
    encode: Callable[[Sequence[str]], np.ndarray],
    *,
    texts: tuple[list[str], list[str]],
    pairs: Pairs,
    quality: np.ndarray,
    name: str,
) -> None:
    """Store the vectors of the training queries and responses in `texts`, and fit the heads."""
    with whole_folder(out, kind=_KIND, version=_VERSION) as (folder, manifest):
        with open(folder / "vectors.f16", "wb") as stream:
            for start in tqdm(range(0, len(pairs), _BLOCK), "encoding", disable=None, leave=False):
                block = slice(start, start + _BLOCK)
                queries, responses = np.split(encode(texts[0][block] + texts[1][block]), 2)
                stream.write(np.stack([queries, responses], axis=1).astype("<f2").tobytes())
        np.save(folder / "heads.npy", _fit_heads(_open_vectors(folder, len(pairs)), quality))
        manifest.update(data=pairs.fingerprint(), encoder=name)


class Teacher:
    def __init__(self, path: PathLike, pairs: Pairs) -> None:
        manifest = read_manifest(path, kind=_KIND, version=_VERSION, made_by="mlcl dialog teach")
        if manifest["data"] != pairs.fingerprint():
            raise InputError(f"{path} is for other pairs. Run `mlcl dialog teach` on this data.")
        self._vectors = _open_vectors(Path(path), len(pairs))
        self._heads = np.load(Path(path, "heads.npy")).astype(np.float32)

    def lesson(self, batch: Contrasts) -> tuple[np.ndarray, np.ndarray]:
        """(n, 2) places in the batch, and their targets."""
        return np.array(batch.sampled), self.targets(np.array(batch.rows))

    def targets(self, rows: np.ndarray) -> np.ndarray:
        """(n, 2, 2): relevance and quality (or NaN), of each row's own response and another's."""
        features = [_features(self._vectors, rows[:, 0], responses) for responses in rows.T]
        scores = np.stack(features, axis=1) @ self._heads
        return np.stack([expit(scores[..., 0]), scores[..., 1].clip(0, 1)], axis=-1)


def ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weights with the penalty of least generalised cross-validation error; the last is a bias.

    RidgeCV would take four times the memory, and a pass over the features for each penalty.
    """
    from sklearn.linear_model import Ridge  # slow to import, and every fairseq command comes here

    inputs = features[:, :-1].astype(np.float64)
    centre = inputs.mean(0)
    inputs -= centre
    repeated = np.tile(targets[:, None], len(_PENALTIES))  # one fit serves all the penalties
    fits = Ridge(_PENALTIES, copy_X=False).fit(inputs, repeated)

    errors = ((fits.predict(inputs) - repeated) ** 2).sum(0)
    energies = np.linalg.eigvalsh(inputs.T @ inputs)[:, None]
    freedom = len(inputs) - 1 - (energies / (energies + _PENALTIES)).sum(0)
    best = np.argmin(errors / freedom.clip(min=1e-6) ** 2)
    return np.append(fits.coef_[best], fits.intercept_[best] - centre @ fits.coef_[best])


def _fit_heads(vectors: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """(features, 2): the head for relevance, and that for quality, NaN with too few ratings."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(vectors))[:_FITTED_PAIRS]
    true, false = _features(vectors, rows, rows), _features(vectors, rows, np.roll(rows, 1))
    relevance_head = _discriminant(true, false)

    quality_head = np.full_like(relevance_head, np.nan)
    rated = random.permutation(np.flatnonzero(~np.isnan(quality)))[:_FITTED_PAIRS]
    if len(rated) >= LEAST_RATED:
        quality_head = ridge(_features(vectors, rated, rated), quality[rated])
    return np.stack([relevance_head, quality_head], axis=1)


def _discriminant(true: np.ndarray, false: np.ndarray) -> np.ndarray:
    """Ridge regression on the two classes, rescaled to give log-odds as in Fisher's analysis."""
    weights = ridge(np.vstack([true, false]), np.repeat([1.0, -1.0], len(true)))
    high, low = true @ weights, false @ weights
    return weights * (high.mean() - low.mean()) / max((high.var() + low.var()) / 2, 1e-6)


def _features(vectors: np.ndarray, queries: np.ndarray, responses: np.ndarray) -> np.ndarray:
    u, v = vectors[queries, 0].astype(np.float32), vectors[responses, 1].astype(np.float32)
    cosines = (u * v).sum(1, keepdims=True)
    return np.hstack([u, v, 10 * u * v, abs(u - v), 10 * cosines, np.ones_like(cosines)])


def _open_vectors(folder: Path, pairs: int) -> np.ndarray:
    return np.memmap(folder / "vectors.f16", "<f2", "r").reshape(pairs, 2, -1)
