"""Ways out of mlcl: a tuned model for transformers, and token weights for any trainer."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.dialog.data.turns import ASSISTANT, Turn
from mlcl_plugins.dialog.generator.pretrained.tuning import merge_adapters
from mlcl_plugins.dialog.weighting.score_store import read_scores
from mlcl_plugins.dialog.weighting.spans import ends_in_response
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import (
    protect_inputs,
    require_own_folder,
    whole_folder,
    write_lines,
)
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.tasks.dialog_folder import DialogFolder

_KIND, _VERSION = "exported model", 1


def export_model(checkpoint: Path, out: Path) -> None:
    """In fp32, since bf16 would round much of an adapter away. It decodes as `respond` does."""
    protect_inputs([out], [checkpoint])
    require_own_folder(out, kind=_KIND)
    task, model = load_generator(checkpoint)
    if not task.chat:
        raise InputError(
            f"{checkpoint} is not a pretrained model, so transformers has no class for it. "
            "Give one trained with --arch hf_causal_lm."
        )
    from transformers import GenerationConfig

    lm, codec = model.network.lm, task.chat.codec
    merge_adapters(lm)
    padding = codec.tokenizer.pad_token_id
    lm.generation_config = GenerationConfig(
        bos_token_id=lm.generation_config.bos_token_id,
        eos_token_id=codec.end,
        pad_token_id=codec.end if padding is None else padding,
        do_sample=False,
        min_new_tokens=1,
        max_new_tokens=task.stored["longest_response"],
    )
    with whole_folder(out, kind=_KIND, version=_VERSION) as (folder, manifest):
        lm.save_pretrained(folder)
        codec.tokenizer.save_pretrained(folder)
        manifest.update(base_model=task.stored["pretrained"], history=task.history.turns)


def export_weights(
    scores: Path,
    data: Path,
    out: Path,
    *,
    token_weights: str,
    contrast_temperature: float,
    pair_contrast: float,
) -> int:
    """Write what `token_calibrated_nll` would multiply each loss by. Return how many pairs."""
    protect_inputs([out], [scores, data])
    folder = DialogFolder(data)
    pairs = folder.pairs("train")
    stored = read_scores(scores, pairs)
    if stored.final:
        weights = stored.means()
    elif token_weights == "paper":
        weights = 1 + stored.means()
    else:
        weights = stored.contrasted(
            pairs.responses, temperature=contrast_temperature, pair=pair_contrast
        )
    write_lines(out, _records(folder, Ragged(weights, pairs.responses.sizes)))
    return len(pairs)


def _records(folder: DialogFolder, weights: Ragged) -> Iterator[str]:
    for pair, row in zip(folder.chat_pairs("train"), weights, strict=True):
        *by_word, end_weight = row.astype(np.float64).round(5).tolist()
        ends = ends_in_response(pair.response, folder.tokenizer, len(by_word)).tolist()
        spans = zip([0, *ends], ends, by_word, strict=False)
        record = {
            "messages": [t._asdict() for t in (*pair.context, Turn(ASSISTANT, pair.response))],
            "weights": [[start, end, weight] for start, end, weight in spans if start < end],
            "end_weight": end_weight,
        }
        yield json.dumps(record, ensure_ascii=False)
