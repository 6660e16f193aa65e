"""Baselines, ablations and controls as weight files, so that all train through one criterion."""

import functools
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np

from mlcl_plugins.dialog.calibrator.judge import in_unit_range
from mlcl_plugins.dialog.calibrator.levels import L3, L4
from mlcl_plugins.dialog.calibrator.network import SCORERS
from mlcl_plugins.dialog.data.tokens import EOS, Pairs
from mlcl_plugins.dialog.data.vectors import corpus_vectors, read_vectors
from mlcl_plugins.dialog.weighting import baselines
from mlcl_plugins.dialog.weighting.score_store import (
    NEUTRAL,
    TokenScores,
    read_scores,
    writing_scores,
)
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.scoring.score import Calibrator

# These are weights as they stand. The other kinds are scores, which --token-weights shapes.
_FINAL = ("rw", "cn", "gt", "df", "df+", "constant", "filtered")


@dataclass
class Reweighing:
    data: Path
    _: KW_ONLY
    scores: Path | None = None
    calibrator: Path | None = None
    word_vectors: Path | None = None
    contrast_temperature: float = 1.0
    pair_contrast: float = 0.0
    seed: int = 1

    def write(self, kind: str, out: Path) -> None:
        protect_inputs([out], [self.data, self.scores, self.calibrator, self.word_vectors])
        values, final = self._token_values(kind), kind in _FINAL
        with writing_scores(
            out,
            self._pairs,
            columns=1,
            method={"kind": kind},
            final=final,
            pair_columns=None if final else self._pair_columns(kind),
            pair_unit=0.0 if final or kind == "rarity" else self._stored.pair_unit,
        ) as file:
            file[:, 0] = values

    def _token_values(self, kind: str) -> np.ndarray:
        responses = self._pairs.responses
        if kind in SCORERS:
            columns = self._stored.columns  # the context's scores have one, for every scorer
            return columns[:, SCORERS.index(kind) % columns.shape[1]]
        if kind == "shuffled":
            return baselines.shuffled_among_words(self._stored.means(), responses, seed=self.seed)
        if kind == "rarity":
            return baselines.rarity(responses)
        if kind == "pairs":
            return np.full(len(responses.flat), NEUTRAL)
        if kind == "constant":
            return self._constant()
        return baselines.per_token(self._sentence_values(kind), responses)

    def _pair_columns(self, kind: str) -> np.ndarray | None:
        """What --pair-contrast reads, changed in the way that the token scores are."""
        responses = self._pairs.responses
        if kind == "rarity":
            return np.add.reduceat(baselines.rarity(responses), responses.starts)[:, None]
        if self._stored.pair_columns is None:
            return None
        if kind in SCORERS:
            return self._stored.pair_columns[:, [SCORERS.index(kind)]]
        means = self._stored.pair_means()[:, None]
        return np.random.default_rng(self.seed).permutation(means) if kind == "shuffled" else means

    def _constant(self) -> np.ndarray:
        """Our mean weight of a word, and of a sentence's end, since their balance sets length."""
        responses = self._pairs.responses
        words = responses.flat != EOS
        ours = self._stored.contrasted(
            responses, temperature=self.contrast_temperature, pair=self.pair_contrast
        )
        return np.where(words, ours[words].mean(), ours[~words].mean())

    def _sentence_values(self, kind: str) -> np.ndarray:
        if kind == "sentence":
            return baselines.sentence_means(self._stored.means(), self._pairs.responses)
        if kind == "filtered":
            return baselines.best_share(self._stored.pair_means(), baselines.FILTER_SHARE)
        if kind == "rw":
            return baselines.reweighting(self._pairs.responses)
        if kind == "df":
            return baselines.best_share(self._topical_similarity(), baselines.DF_SHARE)
        if kind == "cn":
            if self.calibrator is None:
                raise InputError("cn weighs each pair by a calibrator. Add --calibrator C.pt.")
            texts = (pair.texts for pair in self._folder.chat_pairs("train"))
            return in_unit_range(np.array([s.ns for s in Calibrator(self.calibrator).score(texts)]))
        quality = self._folder.quality("train")
        if np.isnan(quality).all():
            raise InputError(f"{self.data} has no ratings, which {kind} needs. Use another kind.")
        if kind == "gt":
            return np.nan_to_num(quality, nan=np.nanmean(quality))
        good = quality >= (L3 + L4) / 2
        if not good.any():
            raise InputError(f"{self.data} has no pair rated L4 or L5 for df+ to keep. Omit df+.")
        return good

    def _topical_similarity(self) -> np.ndarray:
        sides = (self._folder.query_symbols, self._folder.response_symbols)
        if self.word_vectors:
            vectors = read_vectors(self.word_vectors, {*sides[0], *sides[1]})
            tables = [vectors.of(symbols) - vectors.mean for symbols in sides]
        elif sides[0] == sides[1]:
            rows = np.arange(len(self._pairs))
            tables = [corpus_vectors(self._pairs, rows, vocabulary=len(sides[0]), dim=64)] * 2
        else:
            raise InputError(f"{self.data} has two dictionaries. Add --word-vectors FILE.")
        return baselines.topical_similarity(self._pairs, *tables)

    @functools.cached_property
    def _folder(self) -> DialogFolder:
        return DialogFolder(self.data)

    @property
    def _pairs(self) -> Pairs:
        return self._folder.pairs("train")

    @functools.cached_property
    def _stored(self) -> TokenScores:
        stored = read_scores(self.scores, self._pairs) if self.scores else None
        if stored is None or not _has_every_scorer(stored):
            raise InputError(
                "this kind starts from rollouts. Add --scores, from `mlcl dialog weigh`."
            )
        return stored


def _has_every_scorer(stored: TokenScores) -> bool:
    tables = (stored.columns, stored.pair_columns)
    return any(table is not None and table.shape[1] == len(SCORERS) for table in tables)
