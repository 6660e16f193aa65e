"""Which of a pretrained model's weights are trained: LoRA adapters, or the weights themselves."""

from typing import TYPE_CHECKING

from torch import nn

from mlcl_plugins.text.pretrained import imported, layers_of

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def add_adapters(lm: "PreTrainedModel", *, rank: int, alpha: float, top_layers: int) -> None:
    """Freeze the model, and adapt each linear map of its top layers, or of all for 0.

    Nothing below them needs a gradient, so the backward pass stops there.
    """
    peft = imported("peft")
    from transformers.pytorch_utils import Conv1D  # GPT-2's transposed linear map

    within = set(layers_of(lm)[-top_layers:].modules())
    targets = {
        name: module
        for name, module in lm.named_modules()
        if module in within and isinstance(module, nn.Linear | Conv1D)
    }
    transposed = any(isinstance(module, Conv1D) for module in targets.values())
    config = peft.LoraConfig(
        r=rank, lora_alpha=alpha, target_modules=list(targets), fan_in_fan_out=transposed
    )
    peft.inject_adapter_in_model(config, lm)
    for name in targets:
        lm.get_submodule(name).cast_input_dtype_enabled = False  # autocast would undo it
    _keep_trained_in_fp32(lm)


def unfreeze(lm: "PreTrainedModel", *, top_layers: int) -> None:
    """Train the top layers themselves or, for 0, every weight."""
    lm.requires_grad_(False)
    (layers_of(lm)[-top_layers:] if top_layers else lm).requires_grad_(True)
    _keep_trained_in_fp32(lm)


def merge_adapters(lm: "PreTrainedModel") -> None:
    """Leave an ordinary model that computes the same."""
    from peft.tuners.lora import LoraLayer

    for name, module in list(lm.named_modules()):
        if isinstance(module, LoraLayer):
            module.merge()
            lm.set_submodule(name, module.get_base_layer())


def share_frozen(lm: nn.Module, other: nn.Module) -> None:
    """Let two tunings of one model hold its frozen weights once."""
    theirs = {name: part for name, part in other.named_parameters() if not part.requires_grad}
    for name, part in lm.named_parameters():
        if not part.requires_grad and name in theirs:
            part.data = theirs[name].data


def _keep_trained_in_fp32(lm: nn.Module) -> None:
    """bf16 would round small updates away."""
    for part in lm.parameters():
        if part.requires_grad:
            part.data = part.data.float()
