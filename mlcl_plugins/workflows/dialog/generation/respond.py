"""Answer raw queries with a trained generator."""

import itertools
import math
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog import RERANK_WEIGHT
from mlcl_plugins.dialog.calibrator.judge import JudgeName
from mlcl_plugins.dialog.calibrator.judge_names import text_judge
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.logs.queries import Query, asked, asked_in_line
from mlcl_plugins.dialog.weighting.rollout import chunks
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike, arriving_lines, numbered_lines
from mlcl_plugins.generators.sampling import Sampler
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.text.devices import best_device

BEAM, MMI_BEAM, PRETRAINED_MMI_BEAM = 5, 50, 10
_BEAM_ROWS = 800  # queries times beam size in one batch
_PRETRAINED_TOKENS = 2**14  # in one batch's cache, at the most
_QUERIES_AT_ONCE = 4096


@dataclass(frozen=True)
class Response:
    """Scores are natural logs, and higher is better."""

    text: str
    score: float  # the mean log-probability of a token or the MMI sum, plus any reranking
    forward: float  # log p(response | query)
    backward: float | None  # log p(query | response), with MMI
    tokens: int


class Responder:
    """A response generator. docs/reference/python.md describes the options."""

    def __init__(
        self,
        path: PathLike,
        *,
        mmi_path: PathLike | None = None,
        mmi_weight: float | None = None,
        mmi_length_bonus: float | None = None,
        rerank_path: JudgeName | None = None,
        rerank_weight: float = RERANK_WEIGHT,
        beam: int | None = None,
        sample: bool = False,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int = 1,
        no_repeat_ngram_size: int = 0,
        max_length: int | None = None,
        history: int | None = None,
        precision: str = "fp32",
        untuned: bool = False,
    ) -> None:
        _check(temperature, top_p, precision, max_length, [no_repeat_ngram_size, history or 0])
        self._task, self._model = load_generator(
            path,
            untuned=untuned,
            precision=precision,
            mmi_path=str(mmi_path) if mmi_path else None,
            mmi_weight=mmi_weight,
            mmi_length_bonus=mmi_length_bonus,
            rerank_path=str(rerank_path) if rerank_path else None,
            rerank_weight=rerank_weight,
        )
        self._task.judge = text_judge(rerank_path) if rerank_path else None
        self._device = best_device()
        self._model.to(self._device)
        if max_length:
            self._task.stored["longest_response"] = max_length
        if history is not None:
            self._task.read_history(history)
        self._sampler = None
        if sample or temperature or top_p:
            words = self._task.target_dictionary
            self._sampler = Sampler(
                words, temperature=temperature or 1, top_p=top_p or 1, seed=seed
            )
        self._no_repeats = no_repeat_ngram_size
        self._search_with(beam or self._default_beam())

    def _default_beam(self) -> int:
        task = self._task
        if task.cfg.mmi_path:
            return PRETRAINED_MMI_BEAM if task.chat else MMI_BEAM
        return 1 if (task.chat or self._sampler) and not task.cfg.rerank_path else BEAM

    def _search_with(self, beam: int) -> None:
        self._beam = beam
        search = Namespace(beam=beam, no_repeat_ngram_size=self._no_repeats)
        self._generator = self._task.build_generator([self._model], search, self._sampler)

    def respond(self, queries: Sequence[Query]) -> list[str]:
        """The best response to each query, in order. A query may be a list of turns."""
        return [candidates[0].text for candidates in self.nbest(queries, 1)]

    def nbest(self, queries: Sequence[Query], count: int) -> list[list[Response]]:
        """For each query its best responses, best first: `count`, or the beam size if less."""
        if isinstance(queries, str):
            raise TypeError("give a list of queries, not one string")
        task = self._task
        contexts = [asked(query, whole=task.reads_whole) for query in queries]
        tokens, lengths = task.encode_contexts(contexts, task.tokenizer.encode)
        dataset = task.build_dataset_for_inference(tokens, lengths)
        results: list[list[Response]] = [[] for _ in queries]
        for rows in self._batches(np.array(lengths, dtype=np.int64)):
            batch = dataset.collater(rows)
            net_input = {name: part.to(self._device) for name, part in batch["net_input"].items()}
            beams = task.inference_step(self._generator, [self._model], {"net_input": net_input})
            for row, beam in zip(batch["id"].tolist(), beams, strict=True):
                results[row] = [self._response(hypothesis) for hypothesis in beam[:count]]
        return results

    def _batches(self, lengths: np.ndarray) -> Iterator[list[int]]:
        """Queries of like length."""
        order = np.argsort(lengths, kind="stable")
        if not self._task.chat:
            return batched(order.tolist(), max(_BEAM_ROWS // self._beam, 1))
        costs = (lengths[order] + self._task.stored["longest_response"]) * self._beam
        return (order[part].tolist() for part in chunks(torch.tensor(costs), _PRETRAINED_TOKENS))

    def _response(self, hypothesis: dict[str, torch.Tensor]) -> Response:
        return Response(
            text=self._task.text_of(hypothesis["tokens"]),
            score=float(hypothesis["score"]),
            forward=float(hypothesis["positional_scores"].sum()),
            backward=float(hypothesis["backward"]) if "backward" in hypothesis else None,
            tokens=len(hypothesis["tokens"]) - 1,
        )


def _check(
    temperature: float | None,
    top_p: float | None,
    precision: str,
    max_length: int | None,
    counts: list[int],
) -> None:
    if temperature is not None and not 0 < temperature < math.inf:
        raise InputError(f"the temperature is {temperature}. Give one above 0, or do not sample.")
    if top_p is not None and not 0 < top_p <= 1:
        raise InputError(f"top-p is {top_p}. Give a share above 0, such as 0.9.")
    if precision not in ("fp32", "bf16", "auto"):
        raise InputError(f"the precision is {precision!r}. Give fp32, bf16 or auto.")
    if min(counts) < 0 or (max_length is not None and max_length < 1):
        raise InputError("max_length must be above 0, and history and n-gram sizes not below.")


def respond_to_file(
    model: PathLike, source: PathLike, *, nbest: int, beam: int | None, **options: Any
) -> Iterator[tuple[str, list[Response]]]:
    """Each line of `source` with its best responses. `options` are those of `Responder`."""
    if beam and nbest > beam:
        raise InputError(f"--nbest {nbest} is more than --beam {beam}. Raise the beam.")
    responder = Responder(model, beam=beam, **options)
    if nbest > responder._beam:
        responder._search_with(nbest)
    numbers, whole = itertools.count(1), responder._task.reads_whole
    for lines in _query_batches(source):
        contexts = [asked_in_line(line, f"{source}:{next(numbers)}", whole=whole) for line in lines]
        queries = (context[-1].content for context in contexts)
        yield from zip(queries, responder.nbest(contexts, nbest), strict=True)


def _query_batches(source: PathLike) -> Iterator[list[str]]:
    if str(source) == "-" and sys.stdin.isatty():
        return ([line.rstrip("\n")] for line in sys.stdin)
    if not os.path.isfile(source):  # a pipe, whose writer may be waiting for its answers
        return arriving_lines(source)
    return batched((text for _, text in numbered_lines(source)), _QUERIES_AT_ONCE)
