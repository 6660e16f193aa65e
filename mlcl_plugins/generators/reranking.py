"""Generate as usual, then rerank every candidate of the batch at once."""

import functools
from typing import Any, Protocol

import torch
from fairseq.models import BaseFairseqModel
from fairseq.sequence_generator import SequenceGenerator
from fairseq.tasks import FairseqTask
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog.calibrator.earlier_turns import split_turns
from mlcl_plugins.dialog.calibrator.judge import Judge, conversation_of
from mlcl_plugins.dialog.calibrator.judge_names import names_code, text_judge
from mlcl_plugins.dialog.calibrator.scorer import FrozenScorer
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.dialog.generator.mmi import MmiWeights, mmi_scores
from mlcl_plugins.dialog.weighting.rollout import score_by_length
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.models.likelihood import log_likelihoods
from mlcl_plugins.models.loading import load_generator, load_scorer

Hypothesis = dict[str, Tensor]


class Generator(Protocol):
    """What fairseq's commands ask of a generator."""

    eos: int

    def generate(
        self, models: list[BaseFairseqModel], sample: dict[str, Any], **options: Any
    ) -> list[list[Hypothesis]]: ...


class Reranker:
    """Wraps a generator. A subclass gives each candidate a new `score`; ties keep their order."""

    def __init__(self, generator: Generator) -> None:
        self.eos = generator.eos
        self._generator = generator

    def rescore(
        self, queries: Tensor, owners: Tensor, responses: Tensor, scores: Tensor
    ) -> Hypothesis:
        """The hypotheses' new entries, each (candidates,). `owners` gives each one's query."""
        raise NotImplementedError

    def generate(
        self, models: list[BaseFairseqModel], sample: dict[str, Any], **options: Any
    ) -> list[list[Hypothesis]]:
        beams = self._generator.generate(models, sample, **options)
        candidates = [candidate for beam in beams for candidate in beam]
        queries = sample["net_input"]["src_tokens"]
        counts = [len(beam) for beam in beams]
        owners = torch.repeat_interleave(queries.new_tensor(counts))
        tokens = [candidate["tokens"] for candidate in candidates]
        responses = pad_sequence(tokens, batch_first=True, padding_value=PAD)
        scores = torch.stack([candidate["score"] for candidate in candidates]).float()

        entries = self.rescore(queries, owners, responses, scores)
        for name, values in entries.items():
            for candidate, value in zip(candidates, values, strict=True):
                candidate[name] = value

        best_first = entries["score"].argsort(descending=True, stable=True)
        by_query = best_first[owners[best_first].argsort(stable=True)]
        return [[candidates[index] for index in beam.tolist()] for beam in by_query.split(counts)]


class MmiGenerator(Reranker):
    """Adds the reverse model's log-likelihood of the query, and a bonus for length."""

    def __init__(
        self, generator: SequenceGenerator, task: FairseqTask, forward: BaseFairseqModel
    ) -> None:
        super().__init__(generator)
        generator.normalize_scores = False
        path = task.cfg.mmi_path
        reverse_task, model = load_generator(path, reverse=True, precision=task.cfg.precision)
        same_words = all(reverse_task.symbols(s) == task.symbols(s) for s in ("query", "response"))
        same_base = reverse_task.stored.get("pretrained") == task.stored.get("pretrained")
        if task.reverse or not (same_words and same_base):
            raise InputError(
                f"{path} does not mirror the generator: their dictionaries, base models or "
                "directions differ. Train both on the same data, one with --reverse."
            )
        weight = next(forward.parameters())
        mixed = weight.dtype == torch.bfloat16 and task.chat  # its adapters stay in fp32
        self._reverse_model = model.to(weight.device, None if mixed else weight.dtype)
        if task.chat:
            model.share_base_with(forward)
        self._chat = task.chat
        self._has_history = task.history.turns > 0
        given = {"backward": task.cfg.mmi_weight, "length_bonus": task.cfg.mmi_length_bonus}
        given = {name: value for name, value in given.items() if value is not None}
        tuned = reverse_task.stored.get("mmi", {})
        self._weights = MmiWeights(**(tuned | given))

    def rescore(
        self, queries: Tensor, owners: Tensor, responses: Tensor, scores: Tensor
    ) -> Hypothesis:
        if self._chat:
            queries = self._chat.codec.last_turns(queries)
        elif self._has_history:
            _, queries = split_turns(queries)
        backward = log_likelihoods(self._reverse_model, responses, queries[owners])
        lengths = (responses != PAD).sum(1) - 1
        return {"score": mmi_scores(scores, backward, lengths, self._weights), "backward": backward}


class CalibratedGenerator(Reranker):
    """Adds the calibrators' mean score, times --rerank-weight."""

    def __init__(self, generator: Generator, task: FairseqTask, *, weight: Tensor) -> None:
        super().__init__(generator)
        self._task = task
        path = task.cfg.rerank_path
        # fairseq may have read its options from a checkpoint, and no checkpoint may run code.
        if not task.judge and names_code(path):
            raise InputError(
                f"--rerank-path {path} names code, which fairseq's commands never run. "
                "Use `mlcl dialog respond`, which takes the same flag."
            )
        if judge := task.judge or text_judge(path):
            task.judge = judge
            self._scores = functools.partial(self._scores_of_text, judge)
        else:
            scorer = load_scorer(path, task).to(weight.device, weight.dtype)
            self._scores = functools.partial(self._scores_of_words, scorer)

    def rescore(
        self, queries: Tensor, owners: Tensor, responses: Tensor, scores: Tensor
    ) -> Hypothesis:
        quality = self._scores(queries, owners, responses).mean(1).to(scores.device)
        return {"score": scores + self._task.cfg.rerank_weight * quality}

    def _scores_of_words(
        self, scorer: FrozenScorer, queries: Tensor, owners: Tensor, responses: Tensor
    ) -> Tensor:
        if self._task.chat:
            queries, responses = self._task.chat.in_words(queries, responses)
        return score_by_length(scorer(queries), owners, responses)

    def _scores_of_text(
        self, judge: Judge, queries: Tensor, owners: Tensor, responses: Tensor
    ) -> Tensor:
        contexts = [self._task.context_of(query) for query in queries]
        pairs = (
            ChatPair(contexts[owner], self._task.text_of(response[response != PAD]))
            for owner, response in zip(owners.tolist(), responses, strict=True)
        )
        blocks = batched(map(conversation_of, pairs), judge.batch_size)
        return torch.cat([torch.tensor(judge.columns(block)).float() for block in blocks])
