"""Pre-train the three calibrators."""

import functools
import logging
from argparse import Namespace
from dataclasses import dataclass, field, replace
from typing import Any, Optional

import numpy as np
import torch
from fairseq.data import Dictionary
from fairseq.models import BaseFairseqModel
from fairseq.tasks import register_task
from omegaconf import II, DictConfig

from mlcl_plugins.dialog.calibrator.levels import LevelSampler
from mlcl_plugins.dialog.calibrator.rating_prior import balanced_folds
from mlcl_plugins.dialog.calibrator.teacher import Teacher
from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.history import with_latest_turns
from mlcl_plugins.dialog.data.tokens import Pairs, Ragged
from mlcl_plugins.dialog.data.trainable import why_untrainable
from mlcl_plugins.dialog.data.vectors import starting_vectors
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.tasks.dialog_dataset import SizedDataset
from mlcl_plugins.tasks.dialog_folder import dictionary_of
from mlcl_plugins.tasks.dialog_task import DialogDataConfig, DialogTask

logger = logging.getLogger(__name__)


@dataclass
class RankCalibrationConfig(DialogDataConfig):
    word_vectors: Optional[str] = field(
        default=None, metadata={"help": "start from this word2vec or GloVe text file"}
    )
    teacher_path: Optional[str] = field(
        default=None, metadata={"help": "also learn from this folder of `mlcl dialog teach`"}
    )
    partial_echoes: bool = field(
        default=False,
        metadata={"help": "give shared words no credit: rank partial and reworded echoes lowest"},
    )
    seed: int = II("common.seed")


class ContrastDataset(SizedDataset):
    """Training draws new negatives in each epoch; validation keeps the same ones."""

    def __init__(
        self,
        pairs: Pairs,
        sampler: LevelSampler,
        *,
        seed: int | None,
        teacher: Teacher | None,
    ) -> None:
        super().__init__(pairs.queries, pairs.responses)
        self._sampler = sampler
        self._teacher = teacher
        self._seed = seed
        self._epoch = 1

    @property
    def can_reuse_epoch_itr_across_epochs(self) -> bool:
        return self._seed is None

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def ordered_indices(self) -> np.ndarray:
        return np.random.default_rng(self._draws()).permutation(len(self))

    def collater(self, samples: list[int]) -> dict[str, Any]:
        if not samples:
            return {}
        contrasts = self._sampler.contrasts(samples, seed=self._draws())
        lesson = self._teacher.lesson(contrasts) if self._teacher else None  # may add responses
        batch = {
            "id": torch.tensor(samples),
            "nsentences": len(samples),
            "ntokens": sum(map(len, contrasts.responses)),
            "net_input": {
                "queries": padded(Ragged.of(contrasts.queries)),
                "folds": torch.tensor(contrasts.folds),
                "owners": torch.tensor(contrasts.owners),
                "responses": padded(Ragged.of(contrasts.responses)),
            },
            "levels": torch.tensor(contrasts.levels, dtype=torch.float32),
            "sampled": torch.tensor(contrasts.sampled),
            "unfit": torch.tensor(contrasts.unfit, dtype=torch.long),
            "ranked": torch.tensor(contrasts.ranked, dtype=torch.long).view(-1, 2),
        }
        if lesson:
            batch["taught_places"], batch["taught"] = map(torch.from_numpy, lesson)
        return batch

    def _draws(self) -> tuple[int, int]:
        return (0, 0) if self._seed is None else (self._seed, self._epoch)


@register_task("rank_calibration", dataclass=RankCalibrationConfig)
class RankCalibrationTask(DialogTask):
    name = "rank_calibration"

    @functools.cached_property
    def target_dictionary(self) -> Dictionary:
        """One vocabulary for both sides, so that a word in both is seen to match."""
        return dictionary_of(list(dict.fromkeys(self.symbols("query") + self.symbols("response"))))

    @property
    def source_dictionary(self) -> Dictionary:
        return self.target_dictionary

    def build_model(
        self, cfg: Namespace | DictConfig, from_checkpoint: bool = False
    ) -> BaseFairseqModel:
        if self.cfg.partial_echoes:
            self.stored["partial_echoes"] = True
        model = super().build_model(cfg, from_checkpoint)
        if not hasattr(model, "calibrator"):
            raise InputError(f"--task {self.name} trains calibrators. Use --arch rank_calibrator.")
        if not from_checkpoint:
            self._require_same_kind()
            pairs = self._pairs(self.train_split)
            if cause := why_untrainable(zip(pairs.queries, pairs.responses, strict=True)):
                raise InputError(f"{self.cfg.data}: {cause}")
            vectors = starting_vectors(
                pairs,
                self.target_dictionary.symbols,
                dim=model.calibrator.embed.embedding_dim,
                path=self.cfg.word_vectors,
            )
            model.calibrator.initialise(torch.from_numpy(vectors), torch.from_numpy(self._counts))
            if self.history.turns:  # the prior reads the query alone
                pairs = replace(pairs, queries=with_latest_turns(pairs.queries))
            model.calibrator.prior.fit(pairs, self.folder.quality(self.train_split))
        return model

    def load_dataset(self, split: str, **unused: object) -> None:
        pairs, quality = self._pairs(split), self.folder.quality(split)
        weak = int(np.isnan(quality).sum())
        logger.info(f"{split}: {len(pairs) - weak:,} pairs have true levels, {weak:,} weak levels")
        rejected = self.folder.rejected(split, self.target_dictionary.symbols)
        name = f"{self.cfg.data}/{split}"
        sampler = LevelSampler(
            pairs,
            quality,
            self._counts,
            name=name,
            rejected=rejected,
            partial_echoes=self.cfg.partial_echoes,
        )
        training = split == self.train_split
        teacher = None
        if training and self.cfg.teacher_path:
            fingerprint = self.folder.pairs(split).fingerprint()
            teacher = Teacher(self.cfg.teacher_path, pairs, fingerprint=fingerprint)
        seed = self.cfg.seed if training else None
        self.datasets[split] = ContrastDataset(pairs, sampler, seed=seed, teacher=teacher)

    def _require_same_kind(self) -> None:
        """Of the checkpoint that training starts from. One of other data is refused too."""
        state = self.starting_state()
        if state and any(
            state.get(k) != self.stored.get(k) for k in ("encoders", "partial_echoes")
        ):
            raise InputError(
                "the checkpoint to start from has another --partial-echoes, or is no CNN. "
                "Give the same options, or train afresh in a new --save-dir."
            )

    @functools.cached_property
    def _counts(self) -> np.ndarray:
        return self._pairs(self.train_split).responses.counts(len(self.target_dictionary))

    def _pairs(self, split: str) -> Pairs:
        pairs, quality = self.folder.joint_pairs(split), self.folder.quality(split)
        folds = None if np.isnan(quality).all() else balanced_folds(quality)
        return Pairs(self.within_history(pairs.queries), pairs.responses, folds)
