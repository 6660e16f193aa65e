"""Peak memory of a pretrained generator's loss and perplexity, and of LoRA on a large model.

The models are random, and have Qwen2's layers. A peak is the most that torch's allocator held for
tensors at any moment, which is what `torch.cuda.max_memory_allocated` counts on a GPU.
"""

import functools
import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile
from transformers import AttentionInterface, AutoModelForCausalLM, Qwen2Config

from mlcl_plugins.dialog.generator.pretrained.network import (
    LOGITS_AT_ONCE,
    TOKENS_AT_ONCE,
    ChatNetwork,
)
from mlcl_plugins.dialog.generator.pretrained.packing import ATTENTION, attention
from mlcl_plugins.dialog.generator.pretrained.tuning import add_adapters
from mlcl_plugins.dialog.weighting.echo_loss import echo_loss, echoing
from mlcl_plugins.files.errors import note

MIB, GIB, FP32 = 2**20, 2**30, 4
TOKENS, BATCH, RANK = 2048, 16, 16  # the most in a pair, and the recipe's defaults
CUDA_OVERHEAD = 1.0  # GiB, allowed for CUDA's context and workspaces


class Shape(NamedTuple):
    layers: int
    hidden: int
    inner: int
    heads: int
    vocabulary: int


NARROW = Shape(2, 64, 128, 4, 152_000)
LARGE = Shape(28, 1536, 8960, 12, 151_936)  # Qwen2.5-1.5B
# Each with the pairs in its batch. They differ in what takes the most memory.
SMALL = [(Shape(8, 384, 2240, 6, 8_000), 5), (Shape(12, 128, 768, 2, 2_000), 16)]


def measure() -> dict[str, dict]:
    torch.set_num_threads(1)
    return {"loss_memory": growth(True), "perplexity_memory": growth(False), "lora_gib": lora()}


def growth(training: bool) -> dict[str, Any]:
    """From 128 to 2,048 tokens, over the growth of the same layers with almost no vocabulary."""

    def peaks(shape: Shape) -> list[int]:
        network = network_of(shape)
        with torch.set_grad_enabled(training):
            return [peak(network, *batch_of(1, 1, tokens - 1)) for tokens in (128, TOKENS)]

    (short, long), (least, most) = peaks(NARROW), peaks(NARROW._replace(vocabulary=200))
    note(
        f"{'loss' if training else 'perplexity'}: {short / MIB:.1f} to {long / MIB:.1f} MiB; "
        f"with 200 words, {least / MIB:.1f} to {most / MIB:.1f} MiB"
    )
    return {"ratio": (long - short) / (most - least), "target": 1.1, "higher_is_better": False}


def lora() -> dict[str, Any]:
    """The calculation counts only if it is no lower than each small model's measured peak."""
    is_checked = True
    for shape, pairs in SMALL:
        batch = batch_of(pairs, TOKENS // 2, TOKENS // 2)
        measured = peak(network_of(shape), *batch, with_echo_loss=True)
        calculated = step_bytes(shape, pairs)
        note(f"{shape}: measured {measured / MIB:.0f} MiB, calculated {calculated / MIB:.0f} MiB")
        is_checked &= measured <= calculated
    weights, step = model_bytes(LARGE) / GIB, step_bytes(LARGE, BATCH) / GIB
    note(f"1.5B in fp32: {weights:.1f} GiB for weights and Adam, {step:.1f} GiB for a step")
    total = weights + step + CUDA_OVERHEAD
    return {"ratio": total, "target": 24, "higher_is_better": False, "counts": is_checked}


def model_bytes(shape: Shape) -> int:
    """An adapter's weight also has a gradient and Adam's two moments."""
    with torch.device("meta"):
        parts = network_of(shape).parameters()
    return FP32 * sum(part.numel() * (4 if part.requires_grad else 1) for part in parts)


def step_bytes(shape: Shape, pairs: int) -> int:
    """What a step needs beside the model, in fp32, for pairs that are half context."""
    tokens = pairs * TOKENS
    # Each layer's input; and the last norm's input, the answers' states and their gradient.
    kept = tokens * shape.hidden * (shape.layers + 3)
    # The layer that is computed again, for the tokens of one pass, with its gradients.
    layer = min(tokens, TOKENS_AT_ONCE) * (6 * shape.inner + 10 * shape.hidden + 7 * RANK)
    # A slice's logits, log-probabilities and their gradients.
    logits = 4 * LOGITS_AT_ONCE
    # For each token of an answer and of its context: an id, a log-probability, and their copies.
    echoes = 8 * pairs * (TOKENS // 2) ** 2
    return FP32 * (kept + max(layer, logits + echoes))


def network_of(shape: Shape) -> ChatNetwork:
    AttentionInterface.register(ATTENTION, attention)
    config = Qwen2Config(
        num_hidden_layers=shape.layers,
        hidden_size=shape.hidden,
        intermediate_size=shape.inner,
        num_attention_heads=shape.heads,
        num_key_value_heads=2,
        vocab_size=shape.vocabulary,
        tie_word_embeddings=True,
    )
    lm = AutoModelForCausalLM.from_config(config, attn_implementation=ATTENTION)
    add_adapters(lm, rank=RANK, alpha=32, top_layers=0)
    # With no template and no tokeniser, a context's ids are its prompt.
    codec: Any = SimpleNamespace(context=list, prompt=list, to_model=Tensor.clone)
    return ChatNetwork(lm, codec, torch.float32)


def batch_of(pairs: int, context: int, answer: int) -> tuple[Tensor, Tensor]:
    ids = functools.partial(torch.randint, 10, 200, generator=torch.Generator().manual_seed(0))
    return ids((pairs, context)), ids((pairs, answer))


def peak(
    network: ChatNetwork, contexts: Tensor, answers: Tensor, *, with_echo_loss: bool = False
) -> int:
    """Bytes, beside the model. The echo loss is in the recipe's defaults."""

    def loss() -> Tensor:
        if not with_echo_loss:
            return network.nll(contexts, answers).sum()
        copies = contexts[:, None].expand(-1, answers.size(1), -1)
        found = network.log_probs(contexts, answers, torch.cat([answers[..., None], copies], 2))
        echoes = echoing(contexts, answers, torch.arange(200))
        return echo_loss(found[..., 1:], echoes) - found[..., 0].sum()

    network.zero_grad()
    return peak_bytes(lambda: loss().backward() if torch.is_grad_enabled() else loss())


def peak_bytes(work: Callable[[], object]) -> int:
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    changes = (e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]")
    in_order = sorted(changes, key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in in_order))
