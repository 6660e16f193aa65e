"""Generate as usual, then rerank every candidate of the batch by mutual information."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog._mmi import MmiWeights, mmi_scores
from mlcl_plugins.dialog._tokens import PAD
from mlcl_plugins.generators._likelihood import log_likelihoods
from mlcl_plugins.generators._loading import load_generator
from mlcl_plugins.text._errors import InputError
from mlcl_plugins.text._reading import PathLike

Hypothesis = dict[str, Tensor]


def load_reverse_model(path: PathLike, *, forward: Any, like: Any) -> tuple[Any, MmiWeights]:
    """The model, on the device and in the precision of `like`, and the weights that it carries."""
    task, model = load_generator(path, reverse=True)
    if forward.reverse or any(task.symbols(s) != forward.symbols(s) for s in ("query", "response")):
        raise InputError(
            f"{path} does not mirror the generator: their dictionaries or directions differ. "
            "Train both on the same data, one with --reverse."
        )
    weight = next(like.parameters())
    return model.to(weight.device, weight.dtype), MmiWeights(**task.stored.get("mmi", {}))


class MmiGenerator:
    """A hypothesis gains `forward` and `backward`, and its `score` becomes the MMI sum."""

    def __init__(self, generator: Any, reverse_model: Any, weights: MmiWeights) -> None:
        generator.normalize_scores = False
        self.eos = generator.eos
        self._generator = generator
        self._reverse_model = reverse_model
        self._weights = weights

    def generate(self, models: list[Any], sample: dict, **options: Any) -> list[list[Hypothesis]]:
        beams = self._generator.generate(models, sample, **options)
        candidates = [candidate for beam in beams for candidate in beam]
        queries = sample["net_input"]["src_tokens"]
        counts = [len(beam) for beam in beams]
        owners = torch.repeat_interleave(queries.new_tensor(counts))
        responses = pad_sequence([c["tokens"] for c in candidates], True, padding_value=PAD)
        forward = torch.stack([candidate["score"] for candidate in candidates]).float()

        backward = log_likelihoods(self._reverse_model, responses, queries[owners])
        scores = mmi_scores(forward, backward, (responses != PAD).sum(1) - 1, self._weights)
        order = scores.argsort(descending=True, stable=True)
        order = order[owners[order].argsort(stable=True)]

        scored = [
            candidate | {"score": score, "forward": ahead, "backward": back}
            for candidate, score, ahead, back in zip(
                candidates, scores, forward, backward, strict=True
            )
        ]
        return [[scored[index] for index in beam.tolist()] for beam in order.split(counts)]
