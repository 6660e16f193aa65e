"""The paper's Figure 2: each token of a response, shaded by its score q_t."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged
from mlcl_plugins.models.loading import best_device, load_generator, on_device
from mlcl_plugins.models.rollouts import RolloutEngine

_SHOWN_TOKENS = 100


def heat_map(
    model_path: Path,
    calibrator: Path,
    texts: Sequence[Sequence[str]],
    *,
    rollout: str = "token",
    rollouts: int = 16,
    seed: int = 1,
) -> dict[str, Any]:
    """What the template `heat.html` draws, for raw (query, response) pairs."""
    task, model = load_generator(model_path)
    engine = RolloutEngine(task, calibrator, mode=rollout, samples=rollouts)
    queries, responses = (
        [task.tokenizer.encode(text).split()[:_SHOWN_TOKENS] for text in side]
        for side in zip(*texts, strict=True)
    )
    pairs = Pairs(
        Ragged.of([*map(task.source_dictionary.index, tokens), EOS] for tokens in queries),
        Ragged.of([*map(task.target_dictionary.index, tokens), EOS] for tokens in responses),
    )
    rows, device = next(pairs.batches(len(pairs))), best_device()
    batch = on_device(pairs, rows, device)
    scores = engine(model.to(device), *batch, seed=seed).mean(-1).cpu().numpy()[rows.argsort()]

    values = np.concatenate([row[: len(t)] for row, t in zip(scores, responses, strict=True)])
    low, high = np.percentile(values, [2, 98]) if len(values) else (0.0, 1.0)
    shades = ((scores - low) / max(high - low, 1e-6)).clip(0, 1)
    shown = [
        {"query": text[0], "tokens": list(zip(tokens, row.tolist(), shade.tolist(), strict=False))}
        for text, tokens, row, shade in zip(texts, responses, scores, shades, strict=True)
    ]
    return {"pairs": shown, "low": low, "high": high, "mode": rollout, "samples": rollouts}
