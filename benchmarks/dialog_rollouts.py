"""Our rollouts against fairseq's sampling generator, and against their bare matrix products."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.weighting.losses import is_word
from mlcl_plugins.dialog.weighting.rollout import sample, score_by_length
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.models.rollouts import RolloutEngine, policy_for

PAIRS, SAMPLES = 48, 4


def median_seconds(sides: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """CPU time. The sides take turns, so that a busy spell of the machine falls on all of them."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(repeats):
        for name, side in sides.items():
            start = time.process_time()
            side()
            seconds[name].append(time.process_time() - start)
    return {name: statistics.median(values) for name, values in seconds.items()}


@torch.no_grad()
def measure_rollouts(
    model_path: Path, calibrator: Path, data: Path, repeats: int
) -> dict[str, dict]:
    task, model = load_generator(model_path, data=str(data))
    engine = RolloutEngine(task, calibrator, mode="token", samples=SAMPLES, precision="fp32")
    pairs = task.pairs("train")
    rows = next(pairs.batches(PAIRS, np.random.default_rng(0).permutation(len(pairs))[:PAIRS]))
    queries, responses = (
        torch.from_numpy(s.padded(rows)) for s in (pairs.queries, pairs.responses)
    )

    def stock(beam: int) -> None:
        """Either N beams for each token, or N rows of beam 1, which leave as they finish."""
        options = Namespace(sampling=True, beam=beam, max_len_b=engine.rollouts.max_length)
        options.unkpen = 20  # a ban would also forbid starting at an unknown gold word
        generator = task.build_generator([model], options)
        starts = is_word(responses).nonzero().repeat_interleave(SAMPLES // beam, dim=0)
        samples = []
        for owners, positions in (part.T for part in starts.split(512 // beam)):
            lengths = (queries[owners] != PAD).sum(1)
            net_input = {"src_tokens": queries[owners, : lengths.max()], "src_lengths": lengths}
            first = responses[owners, positions, None]
            beams = generator.generate([model], {"net_input": net_input}, prefix_tokens=first)
            samples += [found["tokens"] for beam in beams for found in beam]
        tokens = pad_sequence(samples, batch_first=True, padding_value=PAD)
        score_by_length(engine.scorer(queries), starts[:, 0].repeat_interleave(beam), tokens)

    policy, random = policy_for(model, torch.float32), torch.Generator().manual_seed(1)
    drawn = sample(policy, queries, responses, rollouts=engine.rollouts, generator=random).tokens
    seconds = median_seconds(
        {
            "ours": lambda: engine(model, queries, responses, seed=1),
            "products": _products(model, engine.scorer.network, queries, drawn),
            "stock_beam_1": lambda: stock(1),
            "stock_beam_n": lambda: stock(SAMPLES),
        },
        repeats,
    )
    details = {"seconds": seconds, "samples": len(drawn), "higher_is_better": True}
    best_stock = min(seconds["stock_beam_1"], seconds["stock_beam_n"])
    return {
        "rollout_speedup": {"ratio": best_stock / seconds["ours"], "target": 10, **details},
        "rollout_efficiency": {
            "ratio": seconds["products"] / seconds["ours"],
            "target": 0.8,
            **details,
        },
    }


def _products(model: Any, calibrator: Any, queries: Tensor, drawn: Tensor) -> Callable[[], None]:
    """Every product that these samples need: no padding, large blocks, ready memory."""
    lengths = (drawn != PAD).sum(1)
    words, query_words = int(lengths.sum()), int((queries != PAD).sum())
    # A sample's first word is given, and the N samples of a token share their first step.
    steps = words - 2 * len(drawn) + len(drawn) // SAMPLES
    encoder, decoder = model.encoder.network, model.decoder.network
    memory = decoder.memory
    source = torch.empty(query_words // len(queries), decoder.combine.in_features)
    per_step = [decoder.output_weight(), decoder.combine.weight, source, source.T]
    per_step += [
        memory.project.weight,
        memory.vectors,
        memory.vectors.T,
        *decoder.lstm.parameters(),
    ]
    per_query_word = [
        p for name, p in encoder.named_parameters() if not name.startswith(("embed", "summary"))
    ]
    work = [(steps, weight) for weight in per_step] + [
        (query_words, weight) for weight in per_query_word
    ]
    work += [(words + query_words, layer.weight) for layer in calibrator.filters]
    work += [(len(drawn), calibrator.joint_response.weight)]
    block = 256
    operands = [
        (
            rows,
            torch.rand(block, w.size(1)),
            torch.rand(w.size(1), w.size(0)),
            torch.empty(block, w.size(0)),
        )
        for rows, w in work
        if w.dim() == 2
    ]

    def multiply() -> None:
        for rows, inputs, weight, out in operands:
            for start in range(0, rows, block):
                size = min(block, rows - start)
                torch.mm(inputs[:size], weight, out=out[:size])

    return multiply
