"""The pretrained model that a checkpoint names: loading it, and refusing one that cannot serve."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch

from mlcl_plugins.dialog.generator.pretrained.codec import ChatCodec
from mlcl_plugins.dialog.generator.pretrained.packing import ATTENTION, attention
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.hub import loading

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel

_MOST_POSITIONS = 2048


class BaseModel(NamedTuple):
    name: str  # on the hub, or a folder's absolute path
    revision: str | None = None  # the hub's commit

    @classmethod
    def find(cls, name: str) -> "BaseModel":
        """The model as it is today."""
        if Path(name).is_dir():
            return cls(str(Path(name).resolve()))
        with loading(name, needs="peft") as (source, options):
            from huggingface_hub import hf_hub_download

            if source != name:  # a local copy stands in
                return cls(name)
            snapshot = Path(hf_hub_download(name, "config.json", **options)).parent
        return cls(name, snapshot.name)

    def codec(self) -> ChatCodec:
        with loading(self.name, self.revision, needs="peft") as (source, options):
            from transformers import AutoConfig, AutoTokenizer

            config = AutoConfig.from_pretrained(source, trust_remote_code=False, **options)
            self._require_plain_attention(config)
            tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False, **options)
        if not tokenizer.is_fast:
            raise InputError(f"{self.name} has no tokenizer.json, which mlcl needs. Give another.")
        # Within its sliding window, a layer attends like any other.
        limits = (getattr(config, key, 0) for key in ("max_position_embeddings", "sliding_window"))
        positions = min([_MOST_POSITIONS, *filter(None, limits)])
        return ChatCodec(tokenizer, size=config.vocab_size, limit=positions // 2)

    def weights(self, dtype: torch.dtype) -> "PreTrainedModel":
        with loading(self.name, self.revision, needs="peft") as (source, options):
            from transformers import AttentionInterface, AutoModelForCausalLM

            AttentionInterface.register(ATTENTION, attention)
            return AutoModelForCausalLM.from_pretrained(
                source,
                dtype=dtype,
                attn_implementation=ATTENTION,
                trust_remote_code=False,
                **options,
            )

    def _require_plain_attention(self, config: "PretrainedConfig") -> None:
        """Packed tokens would leak into each other through any other kind of mixing."""
        from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

        kind = MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None)
        if kind is None or kind.__name__ not in (config.architectures or [kind.__name__]):
            raise InputError(
                f"{self.name} is a {config.model_type} model, and not a causal language model. "
                "Give one such as HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        layers = set(getattr(config, "layer_types", None) or ())
        is_plain = kind.is_backend_compatible() and kind._supports_sdpa
        is_plain &= config.get_text_config() is config
        if not is_plain or layers - {"full_attention", "sliding_attention"}:
            raise InputError(
                f"{self.name} is a {config.model_type} model, whose layers mlcl cannot batch. Give "
                "one with ordinary attention, such as Llama, Qwen, Gemma or GPT-2; or train it "
                "elsewhere, with `mlcl dialog export-weights`."
            )
