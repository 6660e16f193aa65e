"""One rollout pass over the training set, stored. It resumes, and shards over processes."""

import functools
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.judge_names import require_cnn
from mlcl_plugins.dialog.calibrator.network import SCORERS
from mlcl_plugins.dialog.data.batches import on_device
from mlcl_plugins.dialog.data.tokens import Pairs
from mlcl_plugins.dialog.weighting.losses import is_word
from mlcl_plugins.dialog.weighting.rollout import with_sentence_ends
from mlcl_plugins.dialog.weighting.score_head import ScoreHead, word_features
from mlcl_plugins.dialog.weighting.score_store import SCORES_KIND, writing_scores
from mlcl_plugins.files.errors import note
from mlcl_plugins.files.store import RESULTS, Store, content_key, file_digest, resuming
from mlcl_plugins.files.writing import protect_inputs, require_own_folder
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.models.rollouts import RolloutEngine
from mlcl_plugins.text.devices import best_device

_BLOCK_PAIRS, _PRETRAINED_PAIRS = 512, 64
_HEAD_WORDS = 500_000  # bounds the head's training set in memory
_PROGRESS_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class Settings:
    rollout: str = "token"
    rollouts: int = 4
    subset: int | None = None
    precision: str = "auto"
    seed: int = 1


def weigh(
    model: Path, calibrator: Path, data: Path, out: Path, settings: Settings, *, workers: int = 1
) -> None:
    require_cnn(calibrator)
    protect_inputs([out], [model, calibrator, data])
    require_own_folder(out, kind=SCORES_KIND)
    new_job = functools.partial(_Job, model, calibrator, data, settings)
    with resuming(out) as (store, folder):
        job = new_job(store)
        todo = job.unfinished()
        if len(todo) < len(job.blocks):
            note(f"resuming: {len(job.blocks) - len(todo)} of {len(job.blocks)} blocks are done")
        if workers == 1:
            job.roll_out(todo)
        else:
            shards = [todo[worker::workers] for worker in range(workers)]
            work = functools.partial(_work, new_job, folder / RESULTS, shards)
            with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
                list(pool.map(work, range(workers)))
        job.write(out)


def _work(new_job: Callable[..., "_Job"], path: Path, shards: list[list[int]], worker: int) -> None:
    torch.set_num_threads(max(torch.get_num_threads() // len(shards), 1))
    with closing(Store(path)) as store:
        new_job(store, worker).roll_out(shards[worker])


class _Job:
    """Each block has its own seed and key, so neither kills nor workers change the result."""

    def __init__(
        self,
        model: Path,
        calibrator: Path,
        data: Path,
        settings: Settings,
        store: Store,
        worker: int = 0,
    ) -> None:
        self._store, self._settings, self._worker = store, settings, worker
        self._device = best_device(worker)
        task, self._model = load_generator(model, data=str(data), precision=settings.precision)
        self._task = task
        self._model.to(self._device)
        self._pairs: Pairs = task.pairs("train")
        self._whole_pairs = task.folder.pairs("train")  # with turns that this model may not read
        self._engine = RolloutEngine(
            task,
            calibrator,
            mode=settings.rollout,
            samples=settings.rollouts,
            precision=settings.precision,
        )
        rows = np.random.default_rng(settings.seed).permutation(len(self._pairs))[: settings.subset]
        self._sampled = len(rows) < len(self._pairs)
        self.blocks = list(
            self._pairs.batches(_PRETRAINED_PAIRS if task.chat else _BLOCK_PAIRS, rows)
        )
        checkpoints = [file_digest(path) for path in (model, calibrator)]
        inputs = asdict(settings), self._pairs.fingerprint(), checkpoints
        self._keys = [content_key(inputs, index) for index in range(len(self.blocks))]

    def unfinished(self) -> list[int]:
        return [index for index, key in enumerate(self._keys) if key not in self._store]

    def roll_out(self, indices: list[int]) -> None:
        reported = time.monotonic()
        for done, index in enumerate(indices, 1):
            self._block_scores(index)
            if not self._worker and time.monotonic() - reported > _PROGRESS_SECONDS:
                note(f"rolled out {done} of {len(indices)} blocks")
                reported = time.monotonic()

    def write(self, out: Path) -> None:
        pair_columns = np.zeros((len(self._pairs), len(SCORERS)))
        for rows in self._pairs.batches(_BLOCK_PAIRS):
            pair_columns[rows] = self._engine.pair_scores(*self._tensors(rows)).cpu().numpy()
        with writing_scores(
            out,
            self._whole_pairs,
            columns=len(SCORERS),
            method=asdict(self._settings),
            pair_columns=pair_columns,
        ) as stored:
            for rows, scores in self._predicted() if self._sampled else self._rolled_out():
                places, filled = self._pairs.responses.places(rows)
                stored[places] = scores.cpu().numpy()[filled]
        rolled = sum(map(len, self.blocks))
        note(f"scored {len(self._pairs):,} pairs, from rollouts of {rolled:,}")

    def _block_scores(self, index: int) -> np.ndarray:
        return self._store.array(self._keys[index], self._roll_out_block, index)

    def _roll_out_block(self, index: int) -> np.ndarray:
        queries, responses = self._tensors(self.blocks[index])
        seed = self._settings.seed * 2**32 + index
        texts = self._task.texts_to_roll_out("train", self.blocks[index])
        return self._engine(self._model, queries, responses, seed=seed, texts=texts).cpu().numpy()

    def _rolled_out(self) -> Iterator[tuple[np.ndarray, Tensor]]:
        for index, rows in enumerate(self.blocks):
            yield rows, torch.from_numpy(self._block_scores(index)).to(self._device)

    def _predicted(self) -> Iterator[tuple[np.ndarray, Tensor]]:
        """The head scores the rolled-out pairs too, so that all scores have the same spread."""
        scorer = self._engine.scorer.to(self._device, torch.float32)
        features_of = functools.partial(word_features, scorer, mode=self._settings.rollout)
        words = sum(int(self._pairs.responses.sizes[rows].sum()) for rows in self.blocks)
        step = words // _HEAD_WORDS + 1
        features, targets = [], []
        for rows, scores in self._rolled_out():
            queries, responses = self._tensors(rows)
            features.append(features_of(queries, responses)[::step].clone())
            targets.append(scores[is_word(responses)][::step])
        head = ScoreHead(torch.cat(features), torch.cat(targets), seed=self._settings.seed)
        for rows in self._pairs.batches(_BLOCK_PAIRS):
            queries, responses = self._tensors(rows)
            scores = torch.zeros(*responses.shape, len(SCORERS), device=self._device)
            scores[is_word(responses)] = head(features_of(queries, responses))
            yield rows, with_sentence_ends(scores, responses)

    def _tensors(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return on_device(self._pairs, rows, self._device)
