"""A reward model as a judge: any sequence classifier with one output, or two for bad and good."""

import functools
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
import torch

from mlcl_plugins.dialog.calibrator.judge import Conversation, Judge, text_of
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.store import model_identity
from mlcl_plugins.text.devices import best_device, dtype_for
from mlcl_plugins.text.pretrained import Pretrained

_MOST_TOKENS = 8192  # in one reading, and in one batch


class RewardModel(Judge):
    """Its score is the model's own output, which has no fixed scale."""

    batch_size, is_costly = 32, True

    def __init__(self, name: str) -> None:
        self.name, self._base = name, Pretrained.find(name)
        self.identity = model_identity(self._base.name), self._base.revision
        config, self._tokenizer = self._base.config(), self._base.tokenizer()
        kinds = config.architectures or []
        if config.num_labels > 2 or not any(k.endswith("SequenceClassification") for k in kinds):
            raise InputError(
                f"{name} is no reward model, which classifies a sequence with one or two outputs. "
                "Give one, or `default`, a calibrator's checkpoint or FILE.py:FUNCTION."
            )
        positions = getattr(config, "max_position_embeddings", _MOST_TOKENS)
        self._limit = min(self._tokenizer.model_max_length, positions, _MOST_TOKENS)
        # Such a model finds its last token by the padding, so without any it reads one at a time.
        self._pads = config.pad_token_id is not None
        self._pads &= config.pad_token_id == self._tokenizer.pad_token_id
        self._has_warned = False

    @torch.inference_mode()
    def columns(self, conversations: Sequence[Conversation]) -> np.ndarray:
        """An answer that is too long for the model is read in parts, and its worst one counts."""
        readings = []
        for place, messages in enumerate(conversations):
            parts, is_cut = self._parts([{**m, "content": text_of(m)} for m in messages])
            readings += [(place, part) for part in parts]
            self.cut += is_cut
        readings.sort(key=lambda reading: -len(reading[1]["input_ids"]))
        scores = np.full(len(conversations), np.inf)
        while readings:
            size = _MOST_TOKENS // len(readings[0][1]["input_ids"]) if self._pads else 1
            (places, parts), readings = zip(*readings[:size], strict=True), readings[size:]
            batch = self._tokenizer.pad(
                list(parts), self._pads, padding_side="right", return_tensors="pt"
            )
            logits = self._model(**batch.to(best_device())).logits.float().cpu().numpy()
            np.minimum.at(scores, list(places), logits[:, -1] - logits[:, :-1].sum(1))
        return scores.repeat(3).reshape(-1, 3)

    def screen(self, conversations: Sequence[Conversation]) -> list[float]:
        if not self._has_warned:
            warn(f"{self.name} only ranks answers, so it calls none unfit. Add --keep SHARE.")
        self._has_warned = True
        return [1.0] * len(conversations)

    @functools.cached_property
    def _model(self) -> torch.nn.Module:
        dtype = dtype_for("auto" if best_device().type == "cuda" else "fp32")
        return self._base.model("AutoModelForSequenceClassification", dtype).to(best_device())

    def _parts(self, messages: list[dict[str, Any]]) -> tuple[list[Any], bool]:
        """Inputs that fit and hold the whole answer, and whether the context had to be cut."""
        tokens = self._encode(messages)
        *context, answer = messages
        texts, text = [message["content"] for message in context], answer["content"]
        if len(tokens["input_ids"]) <= self._limit:
            return [tokens], False
        if len(context) > 2:  # two turns at a time, since templates demand that roles alternate
            first = int(context[0]["role"] == "system")
            return self._parts(messages[:first] + messages[first + 2 :])[0], True
        if sum(map(len, texts)) > max(len(text), 2):
            context = [m | {"content": m["content"][len(m["content"]) // 2 :]} for m in context]
            return self._parts([*context, answer])[0], True
        if len(text) < 2:
            raise InputError(f"{self.name}'s template alone fills the model. Give another judge.")
        halves = text[: len(text) // 2], text[len(text) // 2 :]
        found = [self._parts([*context, answer | {"content": half}]) for half in halves]
        return [part for parts, _ in found for part in parts], any(cut for _, cut in found)

    def _encode(self, messages: list[dict[str, Any]]) -> Any:
        """Through its chat template. A cross-encoder has none, and reads two texts."""
        if not self._tokenizer.chat_template:
            *context, answer = map(text_of, messages)
            return self._tokenizer("\n".join(context), answer, verbose=False)
        try:
            text = self._tokenizer.apply_chat_template(messages, tokenize=False)
        except jinja2.TemplateError as error:
            raise InputError(
                f"{self.name}'s chat template refuses a conversation ({error}). Give another "
                "judge, or lower --history."
            ) from None
        return self._tokenizer(text, add_special_tokens=False, verbose=False)
