"""What `fairseq-generate` prints for `clir_tuning`: each query's best translations."""

from typing import Any

import torch
from fairseq.tasks import FairseqTask

from mlcl_plugins.clir.tuning.model import Model, Rescorer
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.models.clir_linear import ClirLinear


class RescoringGenerator:
    def __init__(self, task: FairseqTask, models: list[ClirLinear], *, nbest: int) -> None:
        if len(models) != 1:
            raise InputError("clir_tuning has no ensembles. Give one checkpoint to --path.")
        model = Model.from_state(task.state_dict(), models[0].loaded)
        self._rescorer = Rescorer(model, task.data.index, task.data.names)
        self._dictionary, self._nbest = task.target_dictionary, nbest
        self.eos = self._dictionary.eos()

    def generate(
        self, models: list[ClirLinear], sample: dict[str, Any], **unused: object
    ) -> list[list[dict[str, Any]]]:
        return [
            [self._hypothesis(*found) for found in self._rescorer.translations(query, self._nbest)]
            for query in sample["queries"].forests
        ]

    def _hypothesis(self, text: str, score: float) -> dict[str, Any]:
        """A forest scores whole derivations, so the score stands at the end of the sentence."""
        tokens = self._dictionary.encode_line(text, add_if_not_exist=True)
        by_position = torch.zeros(len(tokens), dtype=torch.float64)
        by_position[-1] = score
        return {
            "tokens": tokens,
            "score": score,
            "alignment": None,
            "positional_scores": by_position,
        }
