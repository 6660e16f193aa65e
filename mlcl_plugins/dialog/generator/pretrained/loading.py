"""A pretrained model as a generator: its tokens and weights, or why it cannot serve."""

from typing import TYPE_CHECKING

import torch

from mlcl_plugins.dialog.generator.pretrained.body import hidden_states
from mlcl_plugins.dialog.generator.pretrained.codec import ChatCodec
from mlcl_plugins.dialog.generator.pretrained.packing import ATTENTION, Sequences, attention
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.pretrained import Pretrained, imported

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel

_USUAL_POSITIONS = 2048  # for a model that names no limit
_ROUNDING = 0.02  # of bf16, over a model's layers


def load_codec(base: Pretrained, limit: int | None = None, *, with_start: bool = True) -> ChatCodec:
    """By default, and at the most, the `limit` is the model's own."""
    config = base.config()
    _require_plain_attention(base.name, config)
    tokenizer = base.tokenizer()
    if not tokenizer.is_fast:
        raise InputError(f"{base.name} has no tokenizer.json, which mlcl needs. Give another.")
    # Within its sliding window, a layer attends like any other.
    limits = (getattr(config, key, 0) for key in ("max_position_embeddings", "sliding_window"))
    positions = min(filter(None, limits), default=limit or _USUAL_POSITIONS)
    limit = min(limit or positions, positions)
    return ChatCodec(tokenizer, size=config.vocab_size, limit=limit, with_start=with_start)


def load_causal_lm(base: Pretrained, dtype: torch.dtype) -> "PreTrainedModel":
    """With the attention that reads packed batches."""
    imported("transformers").AttentionInterface.register(ATTENTION, attention)
    lm = base.model("AutoModelForCausalLM", dtype, attn_implementation=ATTENTION)
    if not _reads_packed_rows(lm):
        raise _cannot_batch(base.name, lm.config)
    return lm


@torch.no_grad()
def _reads_packed_rows(lm: "PreTrainedModel") -> bool:
    """A config does not tell everything. So try: a text must read the same after another text."""
    rows = Sequences(torch.tensor([[5, 6], [7, 8], [5, 6]]), torch.tensor([2, 2, 2]))
    try:
        first, _, again = hidden_states(lm, rows).float().chunk(3)
    except TypeError:  # its layers do not hand the layout on to their attention
        return False
    return bool((first - again).norm() <= _ROUNDING * first.norm())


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
    is_plain &= not getattr(config, "attn_logit_softcapping", None)
    if not is_plain or layers - {"full_attention", "sliding_attention"}:
        raise _cannot_batch(name, config)


def _cannot_batch(name: str, config: "PretrainedConfig") -> InputError:
    return InputError(
        f"{name} is a {config.model_type} model, whose layers mlcl cannot batch. Give one with "
        "ordinary attention, such as Llama, Qwen3, Gemma 3 (text only) or GPT-2; or train it "
        "elsewhere, with `mlcl dialog export-weights`."
    )
