"""Answer raw queries with a trained generator."""

import itertools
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
from mlcl_plugins.dialog.data.batches import batched
from mlcl_plugins.dialog.data.logs.queries import Query, asked, asked_in_line
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike, arriving_lines, numbered_lines
from mlcl_plugins.models.loading import best_device, load_generator

BEAM, MMI_BEAM = 5, 50
_BEAM_ROWS = 800  # queries times beam size in one batch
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
    """A response generator. The beam is 5, or 50 with the reverse model `mmi_path`."""

    def __init__(
        self,
        path: PathLike,
        *,
        mmi_path: PathLike | None = None,
        mmi_weight: float | None = None,
        mmi_length_bonus: float | None = None,
        rerank_path: PathLike | None = None,
        rerank_weight: float = RERANK_WEIGHT,
        beam: int | None = None,
    ) -> None:
        self._task, self._model = load_generator(
            path,
            mmi_path=str(mmi_path) if mmi_path else None,
            mmi_weight=mmi_weight,
            mmi_length_bonus=mmi_length_bonus,
            rerank_path=str(rerank_path) if rerank_path else None,
            rerank_weight=rerank_weight,
        )
        self._device = best_device()
        self._model.to(self._device)
        self._beam = beam or (MMI_BEAM if mmi_path else BEAM)
        self._generator = self._task.build_generator([self._model], Namespace(beam=self._beam))

    def respond(self, queries: Sequence[Query]) -> list[str]:
        """The best response to each query, in order. A query may be a list of turns."""
        return [candidates[0].text for candidates in self.nbest(queries, 1)]

    def nbest(self, queries: Sequence[Query], count: int) -> list[list[Response]]:
        """For each query its best responses, best first: `count`, or the beam size if less."""
        if isinstance(queries, str):
            raise TypeError("give a list of queries, not one string")
        task = self._task
        tokens, lengths = task.encode_contexts(list(map(asked, queries)), task.tokenizer.encode)
        dataset = task.build_dataset_for_inference(tokens, lengths)
        results: list[list[Response]] = [[] for _ in queries]
        order = np.argsort(lengths, kind="stable").tolist()
        for rows in batched(order, max(_BEAM_ROWS // self._beam, 1)):
            batch = dataset.collater(rows)
            net_input = {name: part.to(self._device) for name, part in batch["net_input"].items()}
            beams = task.inference_step(self._generator, [self._model], {"net_input": net_input})
            for row, beam in zip(batch["id"].tolist(), beams, strict=True):
                results[row] = [self._response(hypothesis) for hypothesis in beam[:count]]
        return results

    def _response(self, hypothesis: dict[str, torch.Tensor]) -> Response:
        tokens = self._task.target_dictionary.string(hypothesis["tokens"].cpu())
        return Response(
            text=self._task.tokenizer.decode(tokens),
            score=float(hypothesis["score"]),
            forward=float(hypothesis["positional_scores"].sum()),
            backward=float(hypothesis["backward"]) if "backward" in hypothesis else None,
            tokens=len(hypothesis["tokens"]) - 1,
        )


def respond_to_file(
    model: PathLike, source: PathLike, *, nbest: int, beam: int | None, **options: Any
) -> Iterator[tuple[str, list[Response]]]:
    """Each line of `source` with its best responses. `options` are those of `Responder`."""
    beam = beam or max(nbest, MMI_BEAM if options.get("mmi_path") else BEAM)
    if nbest > beam:
        raise InputError(f"--nbest {nbest} is more than --beam {beam}. Raise the beam.")
    responder = Responder(model, beam=beam, **options)
    numbers = itertools.count(1)
    for lines in _query_batches(source):
        contexts = [asked_in_line(line, f"{source}:{next(numbers)}") for line in lines]
        queries = (context[-1].content for context in contexts)
        yield from zip(queries, responder.nbest(contexts, nbest), strict=True)


def _query_batches(source: PathLike) -> Iterator[list[str]]:
    if str(source) == "-" and sys.stdin.isatty():
        return ([line.rstrip("\n")] for line in sys.stdin)
    if not os.path.isfile(source):  # a pipe, whose writer may be waiting for its answers
        return arriving_lines(source)
    return batched((text for _, text in numbered_lines(source)), _QUERIES_AT_ONCE)
