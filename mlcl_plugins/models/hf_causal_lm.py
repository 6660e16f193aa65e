"""A pretrained causal language model, as a fairseq encoder-decoder."""

from argparse import ArgumentParser, Namespace
from typing import Any, ClassVar

import torch
from fairseq.models import (
    FairseqEncoder,
    FairseqEncoderDecoderModel,
    FairseqIncrementalDecoder,
    register_model,
    register_model_architecture,
)
from fairseq.tasks import FairseqTask
from omegaconf import DictConfig
from torch import Tensor, nn

from mlcl_plugins.dialog.generator.pretrained.loading import load_causal_lm
from mlcl_plugins.dialog.generator.pretrained.network import ChatNetwork
from mlcl_plugins.dialog.generator.pretrained.tuning import add_adapters, share_frozen, unfreeze
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.devices import dtype_for

ARCH = "hf_causal_lm"
Cache = dict[str, Any]  # fairseq's incremental state
_DEFAULTS = {"tune": "lora", "top_layers": 0, "lora_rank": 16, "lora_alpha": 32.0}


class ContextCarrier(FairseqEncoder):
    """fairseq hands a decoder the source only as an encoder's output."""

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None) -> Tensor:
        return src_tokens

    def reorder_encoder_out(self, encoder_out: Tensor, new_order: Tensor) -> Tensor:
        return encoder_out.index_select(0, new_order)


class ChatDecoder(FairseqIncrementalDecoder):
    def __init__(self, task: FairseqTask, network: ChatNetwork) -> None:
        super().__init__(task.target_dictionary)
        self.network = network

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Tensor,
        incremental_state: Cache | None = None,
    ) -> tuple[Tensor, None]:
        starts = prev_output_tokens[:, 1:]  # the prompt stands for fairseq's start symbol
        if incremental_state is None:
            return self.network.logits(encoder_out, starts), None
        if cached := self.get_incremental_state(incremental_state, "answers"):
            logits = self.network.advance(cached["rows"], starts[:, -1])
        else:
            rows, logits = self.network.begin(encoder_out, starts)
            self.set_incremental_state(incremental_state, "answers", {"rows": rows})
        return logits[:, None], None

    def reorder_incremental_state(self, incremental_state: Cache, new_order: Tensor) -> None:
        if cached := self.get_incremental_state(incremental_state, "answers"):
            cached["rows"].keep(new_order)

    def reorder_incremental_state_scripting(self, state: Cache, new_order: Tensor) -> None:
        """fairseq would ask each of the model's thousand modules, at every step."""
        self.reorder_incremental_state(state, new_order)

    def max_positions(self) -> int:
        return self.network.codec.limit


@register_model(ARCH)
class HfCausalLm(FairseqEncoderDecoderModel):
    scores_targets = True  # `forward` takes a target
    refused_options: ClassVar = {
        "print_alignment": "its attention has no one head that aligns. Drop it",
        "retain_dropout": "use --sampling",
        "lm_path": "a fairseq language model has other tokens. Drop it",
    }

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument("--pretrained", metavar="NAME", help="a model's hub name or folder")
        parser.add_argument(
            "--tune", choices=["lora", "all"], help="train adapters (the default), or all weights"
        )
        parser.add_argument(
            "--top-layers", type=int, metavar="N", help="train only these; by default, every layer"
        )
        parser.add_argument("--lora-rank", type=int, help="an adapter's rank; by default 16")
        parser.add_argument(
            "--lora-alpha", type=float, help="adapters count alpha / rank times; by default 32"
        )

    @classmethod
    def build_model(cls, args: Namespace, task: FairseqTask) -> "HfCausalLm":
        if not getattr(task, "chat", None):
            raise InputError(f"--arch {ARCH} is a generator. Use --task contrastive_dialog.")
        if args.top_layers < 0 or args.lora_rank < 1 or args.lora_alpha <= 0:
            raise InputError("--top-layers, --lora-rank and --lora-alpha must be above 0.")
        dtype = dtype_for(str(task.cfg.precision))
        trains_everything = args.tune == "all" and not args.top_layers
        lm = load_causal_lm(task.chat.base, torch.float32 if trains_everything else dtype)
        if args.tune == "lora":
            add_adapters(lm, rank=args.lora_rank, alpha=args.lora_alpha, top_layers=args.top_layers)
        else:
            unfreeze(lm, top_layers=args.top_layers)
        _unregister_absent_parameters(lm)
        network = ChatNetwork(lm, task.chat.codec, dtype)
        return cls(ContextCarrier(task.source_dictionary), ChatDecoder(task, network))

    @property
    def network(self) -> ChatNetwork:
        return self.decoder.network

    def share_base_with(self, other: "HfCausalLm") -> None:
        share_frozen(self.network.lm, other.network.lm)

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        target: Tensor | None = None,
        asked: Tensor | None = None,
        with_mean: bool = False,
    ) -> tuple[Tensor, None]:
        """Logits or, given a `target`, the cheaper NLL of its tokens or log p of those `asked`."""
        if target is None:
            return self.decoder(prev_output_tokens, src_tokens)
        if asked is not None:
            return self.network.log_probs(src_tokens, target, asked, with_mean=with_mean), None
        return self.network.nll(src_tokens, target), None

    def state_dict(self, *args: Any, **options: Any) -> dict[str, Tensor]:
        """Only what is trained."""
        return {name: part.detach() for name, part in self.named_parameters() if part.requires_grad}

    def load_state_dict(
        self, state_dict: dict[str, Tensor], *args: object, **options: object
    ) -> None:
        trained = self.state_dict()
        for name in sorted(trained.keys() | state_dict.keys()):
            in_both = name in trained and name in state_dict
            if not in_both or state_dict[name].shape != trained[name].shape:
                raise InputError(
                    f"the checkpoint and the model differ in {name}. Give the --tune, "
                    "--top-layers and --lora-rank that it was trained with."
                )
        for name, part in trained.items():
            part.copy_(state_dict[name])


def _unregister_absent_parameters(lm: nn.Module) -> None:
    """fairseq takes every `bias=None` for one shared parameter, and logs a line for each."""
    for module in lm.modules():
        for name in [name for name, part in module._parameters.items() if part is None]:
            delattr(module, name)
            setattr(module, name, None)


@register_model_architecture(ARCH, ARCH)
def _fill_in(args: Namespace | DictConfig) -> None:
    if isinstance(args, DictConfig):
        args.base_layers = 0  # fairseq's trainer compares it with a number
    for option, default in _DEFAULTS.items():
        if getattr(args, option, None) is None:
            setattr(args, option, default)
