"""The paper's Figure 2: each token of a response, shaded by its score q_t."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.judge_names import require_cnn
from mlcl_plugins.dialog.data.batches import on_device
from mlcl_plugins.dialog.data.exchanges import Exchange, TextPair
from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged
from mlcl_plugins.dialog.data.turns import ChatPair, alternating
from mlcl_plugins.dialog.weighting.score_store import read_scores
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.html import write_page
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.models.rollouts import RolloutEngine
from mlcl_plugins.tasks.dialog_folder import DialogFolder, dictionary_of
from mlcl_plugins.text.devices import best_device

_SHOWN_TOKENS = 100


class ShadedPair(NamedTuple):
    query: str
    tokens: list[tuple[str, float, float]]  # each with its q_t, and its shade in [0, 1]


class HeatMap(NamedTuple):
    """What the template `heat.html` draws."""

    pairs: list[ShadedPair]
    low: float
    high: float
    mode: str
    samples: int


def explain(
    model: Path,
    calibrator: Path,
    pairs: Path,
    out: Path,
    *,
    reading: Reading,
    limit: int,
    rollout: str,
    rollouts: int,
    seed: int,
) -> None:
    """Write a page that shows the first `limit` pairs."""
    require_cnn(calibrator)
    protect_inputs([out], [model, calibrator, pairs])
    answers = ChatLog(pairs, reading, labelled=False).answers()
    texts = [answer.pair.texts for answer in itertools.islice(answers, limit + 1)]
    if not texts:
        raise InputError(f"{pairs} has a header and no pairs. Add some.")
    if len(texts) > limit:
        note(f"showing the first {limit} pairs; --limit shows more")
        texts.pop()
    heat = heat_map(model, calibrator, texts, rollout=rollout, rollouts=rollouts, seed=seed)
    write_page(out, "explain.html", heat=heat)


def heat_map(
    model_path: Path,
    calibrator: Path,
    texts: Sequence[TextPair],
    *,
    rollout: str = "token",
    rollouts: int = 16,
    seed: int = 1,
) -> HeatMap:
    """Roll out each token of raw pairs."""
    task, model = load_generator(model_path, precision="auto")
    engine = RolloutEngine(task, calibrator, mode=rollout, samples=rollouts)
    exchanges, encode = list(map(Exchange.of, texts)), task.tokenizer.encode
    queries = [
        task.history.encode([*exchange.history, ""], encode).tokens
        + encode(exchange.query).split()[:_SHOWN_TOKENS]
        for exchange in exchanges
    ]
    responses = [encode(exchange.response).split()[:_SHOWN_TOKENS] for exchange in exchanges]
    sources, targets = dictionary_of(task.source_words), dictionary_of(task.target_words)
    pairs = Pairs(
        Ragged.of([*map(sources.index, tokens), EOS] for tokens in queries),
        Ragged.of([*map(targets.index, tokens), EOS] for tokens in responses),
    )
    rows, device = next(pairs.batches(len(pairs))), best_device()
    batch = on_device(pairs, rows, device)
    as_text = [ChatPair(alternating(exchanges[r].context), exchanges[r].response) for r in rows]
    as_read = list(map(task.chat.as_asked, as_text)) if task.chat else []
    by_scorer = engine(model.to(device), *batch, seed=seed, texts=as_read)
    scores = by_scorer.mean(-1).cpu().numpy()[rows.argsort()]  # back in the order of `texts`

    asked = [exchange.query for exchange in exchanges]
    return HeatMap(*_shaded(asked, responses, scores), mode=rollout, samples=rollouts)


def context_heat_map(weights: Path, data: DialogFolder, count: int) -> HeatMap:
    """What `weigh-context` stored for some training pairs, at even intervals."""
    pairs, texts = data.pairs("train"), data.chat_pairs("train")
    rows = np.arange(0, len(pairs), math.ceil(len(pairs) / count))
    answers = (" ".join(texts[row].answer.text.split()) for row in rows)
    (scores,) = read_scores(weights, pairs).by_response()
    responses = [data.tokenizer.encode(text).split()[:_SHOWN_TOKENS] for text in answers]
    asked = [texts[row].query for row in rows]
    return HeatMap(*_shaded(asked, responses, scores.padded(rows)), mode="context", samples=0)


def _shaded(
    queries: list[str], responses: list[list[str]], scores: np.ndarray
) -> tuple[list[ShadedPair], float, float]:
    """The pairs, and the scores of the palest and the darkest shade."""
    values = np.concatenate([row[: len(t)] for row, t in zip(scores, responses, strict=True)])
    low, high = np.percentile(values, [2, 98]) if len(values) else (0.0, 1.0)
    shades = ((scores - low) / max(high - low, 1e-6)).clip(0, 1)
    shown = [
        ShadedPair(query, list(zip(tokens, row.tolist(), shade.tolist(), strict=False)))
        for query, tokens, row, shade in zip(queries, responses, scores, shades, strict=True)
    ]
    return shown, low, high
