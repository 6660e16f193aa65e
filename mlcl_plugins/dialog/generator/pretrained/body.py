"""A transformers model in two parts: its body gives hidden states, and its head gives logits."""

import copy
import functools
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mlcl_plugins.dialog.generator.pretrained.packing import Layout
from mlcl_plugins.text.pretrained import layers_of

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def hidden_states(lm: "PreTrainedModel", layout: Layout, *, recompute: bool = False) -> Tensor:
    """(packed, hidden). With `recompute`, each layer keeps only its input for the backward pass."""
    inputs = {"input_ids": layout.tokens[None], "position_ids": layout.positions[None]}
    body = _body(lm)
    if recompute:
        layers = layers_of(lm)
        body = _replaced(body, layers, nn.ModuleList(map(_checkpointed, layers)))
    return body(**inputs, use_cache=False, layout=layout).last_hidden_state[0]


def head_logits(lm: "PreTrainedModel", states: Tensor) -> Tensor:
    """(states, the model's vocabulary)

    Some families scale or cap their logits, so the model's own `forward` computes them, around a
    body that only hands over the states.
    """
    return _replaced(lm, _body(lm), _PassThrough())(inputs_embeds=states[None]).logits[0]


class _PassThrough(nn.Module):
    def forward(self, *unused: object, inputs_embeds: Tensor, **ignored: object) -> "_BodyOutput":
        return _BodyOutput([inputs_embeds])


class _BodyOutput(list):
    """Models take the states by name or by place, and pass on other fields, which are empty."""

    def __getattr__(self, name: str) -> Tensor | None:
        return self[0] if name == "last_hidden_state" else None


def _body(lm: "PreTrainedModel") -> nn.Module:
    return getattr(lm.base_model, "decoder", lm.base_model)  # OPT calls the inner one


def _checkpointed(layer: nn.Module) -> nn.Module:
    twin = copy.copy(layer)
    twin.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)
    return twin


def _replaced(module: Any, old: nn.Module, new: nn.Module) -> Any:
    """A view of `module` that has `new` in place of `old`, and shares all else."""
    if module is old:
        return new
    if module is None or old not in module.modules():
        return module
    view = copy.copy(module)
    view._modules = {name: _replaced(part, old, new) for name, part in module._modules.items()}
    return view
