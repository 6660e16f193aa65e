"""A tuned model as a folder that transformers loads."""

from pathlib import Path

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.generator.pretrained.tuning import merge_adapters
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import (
    protect_inputs,
    require_own_folder,
    whole_folder,
)
from mlcl_plugins.models.loading import load_generator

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
