"""`--score-reference` for a pretrained model. fairseq's scorer holds all of a batch's logits."""

import math
from typing import Any

import torch
from fairseq.models import BaseFairseqModel

from mlcl_plugins.dialog.data.tokens import EOS, PAD
from mlcl_plugins.models.likelihood import token_nll


class ReferenceScorer:
    eos = EOS

    @torch.no_grad()
    def generate(
        self, models: list[BaseFairseqModel], sample: dict[str, Any], **unused: object
    ) -> list[list[dict[str, Any]]]:
        """Each true response as the only hypothesis. An ensemble's probabilities are averaged."""
        targets = sample["target"]
        each = [-token_nll(model, sample["net_input"], targets)[0] for model in models]
        log_probs = torch.stack(each).logsumexp(0) - math.log(len(models))
        beams = []
        for tokens, scores, present in zip(targets, log_probs, targets != PAD, strict=True):
            scored = {"score": scores[present].mean(), "positional_scores": scores[present]}
            beams.append([{"tokens": tokens[present], "alignment": None, **scored}])
        return beams
