"""Token weights for another trainer: what `token_calibrated_nll` multiplies each loss by."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mlcl_plugins.dialog import CHAT_LOSS, LSTM_LOSS, TASK_LOSS
from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged
from mlcl_plugins.dialog.data.turns import ASSISTANT, SYSTEM, ChatPair, Turn
from mlcl_plugins.dialog.generator.pretrained.loading import load_codec
from mlcl_plugins.dialog.weighting.copying import copying_is_usual
from mlcl_plugins.dialog.weighting.score_store import TokenScores, read_scores
from mlcl_plugins.dialog.weighting.spans import ends_in_response, token_weights
from mlcl_plugins.dialog.weighting.trainers import IGNORED
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.writing import protect_inputs, write_lines
from mlcl_plugins.tasks.chat_text import example_of
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.text.pretrained import Pretrained
from mlcl_plugins.workflows.dialog.weighting.best_answers import data_that_was_weighed
from mlcl_plugins.workflows.runner.resuming import BEST

Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class _Loss:
    """The criterion's options of the same names."""

    token_weights: str
    contrast_temperature: float
    pair_contrast: float
    nll_weight: float | None = None
    rc_weight: float = 1.0
    end_weight: float = 1.0

    @classmethod
    def of_recipe(cls, flags: str) -> "_Loss":
        kind, temperature, pair = flags.split()[1:6:2]
        return cls(kind, float(temperature), float(pair))

    def weights(self, scores: TokenScores, pairs: Pairs) -> tuple[Ragged, np.ndarray]:
        """Of each pair's words and, last, of its other tokens; and of each pair's end."""
        is_papers = self.token_weights == "paper" and not scores.final
        found = scores.means()
        if not (is_papers or scores.final):
            contrast = {"temperature": self.contrast_temperature, "pair": self.pair_contrast}
            found = scores.contrasted(pairs.responses, **contrast)
        plain = float(is_papers) if self.nll_weight is None else self.nll_weight
        ends = plain + self.rc_weight * self.end_weight * found[pairs.responses.flat == EOS]
        return Ragged(plain + self.rc_weight * found, pairs.responses.sizes), ends


def export_weights(
    scores: Path, data: Path, out: Path, *, format: str, model: Path | None, **changes: Any
) -> int:
    """Return how many pairs were written. `changes` are to the loss, where they are not None."""
    protect_inputs([out], [scores, data, model])
    folder = data_that_was_weighed(scores, DialogFolder(data))
    pairs, texts = folder.pairs("train"), folder.chat_pairs("train")
    loss, stored = _training(scores, model, folder)
    loss = dataclasses.replace(loss, **{k: v for k, v in changes.items() if v is not None})
    weights, ends = loss.weights(read_scores(scores, pairs), pairs)
    rows = zip(texts, weights, ends.astype(np.float64).round(5).tolist(), strict=True)
    if format == "tokens":
        records = _as_tokens(rows, folder, stored)
    else:
        as_record = _for_swift if format == "ms-swift" else _as_spans
        records = (as_record(pair, *_spans(pair, row, folder), end) for pair, row, end in rows)
    write_lines(out, (json.dumps(record, ensure_ascii=False) for record in records))
    return len(pairs)


def _training(scores: Path, model: Path | None, folder: DialogFolder) -> tuple[_Loss, Record]:
    """The loss and the task's state: of `model`, of a RUN's own, or else the recipe's defaults."""
    path = model or scores.resolve().parent / "model" / BEST
    if model or path.is_file():
        checkpoint = read_checkpoint(path, task="contrastive_dialog")
        options = checkpoint["cfg"]["criterion"]
        trained_with = isinstance(options, dict) and options.get("weights_path")
        if trained_with and (model or Path(trained_with).name == scores.resolve().name):
            note(f"these are the weights that {path} was trained with")
            names = {field.name for field in dataclasses.fields(_Loss)} & options.keys()
            return _Loss(**{name: options[name] for name in names}), checkpoint["task_state"]
        if model:
            raise InputError(f"{model} was not trained with --weights-path. Give one that was.")
    note("the weights are the recipe's default; --model gives those of a checkpoint")
    default = LSTM_LOSS
    if folder.pretrained:
        default = TASK_LOSS if copying_is_usual(folder.chat_pairs("train")) else CHAT_LOSS
    return _Loss.of_recipe(default), {}


def _spans(pair: ChatPair, weights: np.ndarray, folder: DialogFolder) -> tuple[list, float]:
    """[start, end, weight] for each word of the response, and the weight of all else."""
    *by_word, other = weights.astype(np.float64).round(5).tolist()
    ends = ends_in_response(pair.answer.text, folder.tokenizer, len(by_word)).tolist()
    spans = zip([0, *ends], ends, by_word, strict=False) if pair.response else ()
    return [[start, end, weight] for start, end, weight in spans if start < end], other


def _as_spans(pair: ChatPair, words: list, other: float, end_weight: float) -> Record:
    record = _conversation([*pair.context, pair.answer])
    return record | {"weights": words, "end_weight": end_weight, "other_weight": other}


def _for_swift(pair: ChatPair, words: list, other: float, end_weight: float) -> Record:
    """It joins consecutive messages of the assistant, and gives the end no weight of its own."""
    record, messages = _conversation(pair.context), []
    for message in record["messages"]:
        unlearned = {"loss": False} if message["role"] == ASSISTANT else {}
        messages += [part | unlearned for part in _swift_parts(message)]
    answer = pair.answer.message()
    if reasoning := answer.get("reasoning_content"):
        thought = f"<think>\n{reasoning}\n</think>\n\n"
        messages.append({"role": ASSISTANT, "content": thought, "loss_scale": other})
    for start, end, weight in words:
        word = pair.response[start:end]
        messages.append({"role": ASSISTANT, "content": word, "loss_scale": weight})
    messages += [call | {"loss_scale": other} for call in _swift_parts(answer | {"content": ""})]
    tools = {"tools": json.dumps(record["tools"], ensure_ascii=False)} if "tools" in record else {}
    return {"messages": messages, **tools}


def _swift_parts(message: Record) -> Iterator[Record]:
    if message["content"] or message["role"] != ASSISTANT:
        yield {"role": message["role"], "content": message["content"]}
    for call in message.get("tool_calls", ()):
        yield {"role": "tool_call", "content": json.dumps(call["function"], ensure_ascii=False)}


def _conversation(turns: Sequence[Turn]) -> Record:
    first, *rest = (turn.message() for turn in turns)
    tools = {"tools": first.pop("tools")} if "tools" in first else {}
    only_held_tools = first["role"] == SYSTEM and not first["content"]
    return {"messages": rest if only_held_tools else [first, *rest], **tools}


def _as_tokens(
    rows: Iterator[tuple[ChatPair, np.ndarray, float]], folder: DialogFolder, stored: Record
) -> Iterator[Record]:
    """A pair whose tokens go on from those of the pair before it joins that pair's record."""
    base = stored.get("pretrained") or (folder.pretrained and {"name": folder.pretrained})
    if not base:
        raise InputError(
            "--format tokens needs a pretrained model. Give its checkpoint as --model."
        )
    limit = stored.get("max_context_tokens", folder.max_context_tokens)
    codec = load_codec(Pretrained(**base), limit, with_start=bool(limit))
    record: Record = {}
    for pair, by_word, end_weight in rows:
        example = example_of(pair, codec, str(folder.path))
        ids = record.get("input_ids", [])
        if not ids or example.prompt[: len(ids)] != ids:
            yield from filter(None, [record])
            record = {"input_ids": [], "labels": [], "weights": []}
        prompt = example.prompt[len(record["input_ids"]) :]
        answer = codec.to_model(torch.tensor(example.answer)).tolist()
        weights = token_weights(by_word, pair.response, folder.tokenizer, example.spans)[:-1]
        record["input_ids"] += [*prompt, *answer]
        record["labels"] += [IGNORED] * len(prompt) + answer
        record["weights"] += (
            [0.0] * len(prompt) + [round(float(w), 5) for w in weights] + [end_weight]
        )
    yield record
