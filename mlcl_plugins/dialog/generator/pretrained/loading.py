"""A pretrained model as a generator: its tokens and weights, or why it cannot serve."""

from typing import TYPE_CHECKING

import torch

from mlcl_plugins.dialog.generator.pretrained.codec import ChatCodec
from mlcl_plugins.dialog.generator.pretrained.packing import ATTENTION, attention
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.pretrained import Pretrained, import_extra

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel

_MOST_POSITIONS = 2048


def load_codec(base: Pretrained) -> ChatCodec:
    config = base.config()
    _require_plain_attention(base.name, config)
    tokenizer = base.tokenizer()
    if not tokenizer.is_fast:
        raise InputError(f"{base.name} has no tokenizer.json, which mlcl needs. Give another.")
    # Within its sliding window, a layer attends like any other.
    limits = (getattr(config, key, 0) for key in ("max_position_embeddings", "sliding_window"))
    positions = min([_MOST_POSITIONS, *filter(None, limits)])
    return ChatCodec(tokenizer, size=config.vocab_size, limit=positions // 2)


def load_causal_lm(base: Pretrained, dtype: torch.dtype) -> "PreTrainedModel":
    """With the attention that reads packed batches."""
    import_extra("transformers", base.name).AttentionInterface.register(ATTENTION, attention)
    return base.model("AutoModelForCausalLM", dtype, attn_implementation=ATTENTION)


def _require_plain_attention(name: str, config: "PretrainedConfig") -> None:
    """Packed tokens would leak into each other through any other kind of mixing."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

    kind = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
    if kind is None or kind.__name__ not in (config.architectures or [kind.__name__]):
        raise InputError(
            f"{name} is a {config.model_type} model, and not a causal language model. "
            "Give one such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    layers = set(getattr(config, "layer_types", None) or ())
    is_plain = kind.is_backend_compatible() and kind._supports_sdpa
    is_plain &= config.get_text_config() is config
    if not is_plain or layers - {"full_attention", "sliding_attention"}:
        raise InputError(
            f"{name} is a {config.model_type} model, whose layers mlcl cannot batch. Give "
            "one with ordinary attention, such as Llama, Qwen, Gemma or GPT-2; or train it "
            "elsewhere, with `mlcl dialog export-weights`."
        )
