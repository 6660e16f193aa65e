"""Generate as usual, then rerank every candidate of the batch at once."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.generator.mmi import MmiWeights, mmi_scores
from mlcl_plugins.dialog.weighting.rollout import score_by_length
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.models.likelihood import log_likelihoods
from mlcl_plugins.models.loading import load_generator, load_scorer

Hypothesis = dict[str, Tensor]


class Reranker:
    """Wraps a generator. A subclass gives each candidate a new `score`; ties keep their order."""

    def __init__(self, generator: Any) -> None:
        self.eos = generator.eos
        self._generator = generator

    def rescore(
        self, queries: Tensor, owners: Tensor, responses: Tensor, scores: Tensor
    ) -> Hypothesis:
        """The hypotheses' new entries, each (candidates,). `owners` gives each one's query."""
        raise NotImplementedError

    def generate(self, models: list[Any], sample: dict, **options: Any) -> list[list[Hypothesis]]:
        beams = self._generator.generate(models, sample, **options)
        candidates = [candidate for beam in beams for candidate in beam]
        queries = sample["net_input"]["src_tokens"]
        counts = [len(beam) for beam in beams]
        owners = torch.repeat_interleave(queries.new_tensor(counts))
        responses = pad_sequence([c["tokens"] for c in candidates], True, padding_value=PAD)
        scores = torch.stack([candidate["score"] for candidate in candidates]).float()

        entries = self.rescore(queries, owners, responses, scores)
        order = entries["score"].argsort(descending=True, stable=True)
        order = order[owners[order].argsort(stable=True)]
        for candidate, *values in zip(candidates, *entries.values(), strict=True):
            candidate.update(zip(entries, values, strict=True))
        return [[candidates[index] for index in beam.tolist()] for beam in order.split(counts)]


class MmiGenerator(Reranker):
    def __init__(self, generator: Any, task: Any, *, like: Tensor) -> None:
        super().__init__(generator)
        generator.normalize_scores = False
        path = task.cfg.mmi_path
        mirror, model = load_generator(path, reverse=True)
        if task.reverse or any(mirror.symbols(s) != task.symbols(s) for s in ("query", "response")):
            raise InputError(
                f"{path} does not mirror the generator: their dictionaries or directions differ. "
                "Train both on the same data, one with --reverse."
            )
        self._reverse_model = model.to(like.device, like.dtype)
        given = {"backward": task.cfg.mmi_weight, "length_bonus": task.cfg.mmi_length_bonus}
        given = {name: value for name, value in given.items() if value is not None}
        self._weights = MmiWeights(**mirror.stored.get("mmi", {}) | given)

    def rescore(
        self, queries: Tensor, owners: Tensor, responses: Tensor, scores: Tensor
    ) -> Hypothesis:
        backward = log_likelihoods(self._reverse_model, responses, queries[owners])
        lengths = (responses != PAD).sum(1) - 1
        return {"score": mmi_scores(scores, backward, lengths, self._weights), "backward": backward}


class CalibratedGenerator(Reranker):
    """Adds the calibrators' mean score, times --rerank-weight."""

    def __init__(self, generator: Any, task: Any, *, like: Tensor) -> None:
        super().__init__(generator)
        self._scorer = load_scorer(task.cfg.rerank_path, task).to(like.device, like.dtype)
        self._weight = task.cfg.rerank_weight

    def rescore(
        self, queries: Tensor, owners: Tensor, responses: Tensor, scores: Tensor
    ) -> Hypothesis:
        quality = score_by_length(self._scorer(queries), owners, responses).mean(1)
        return {"score": scores + self._weight * quality}
