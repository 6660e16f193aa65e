"""DATA as a pretrained model reads it: each pair's exact text, in the model's own tokens."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from fairseq.tasks import FairseqTask
from torch import Tensor

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import EOS, UNK, Pairs, Ragged
from mlcl_plugins.dialog.data.turns import SYSTEM, ChatPair, Context, alternating, recent
from mlcl_plugins.dialog.generator.pretrained.loading import load_codec
from mlcl_plugins.dialog.weighting.chat_rollouts import WordEncoder
from mlcl_plugins.dialog.weighting.spans import carried, ends_in_response
from mlcl_plugins.files.errors import warn
from mlcl_plugins.text.pretrained import Pretrained


class ChatText:
    def __init__(self, task: FairseqTask, base: Pretrained) -> None:
        self.base, self.codec = base, load_codec(base)
        self._task = task
        self._texts: dict[str, list[ChatPair]] = {}
        self._pairs: dict[str, Pairs] = {}

    def texts(self, split: str) -> list[ChatPair]:
        """In the model's direction, and with the turns that it reads."""
        if split not in self._texts:
            self._texts[split] = list(map(self.as_read, self._task.folder.chat_pairs(split)))
        return self._texts[split]

    def as_read(self, pair: ChatPair) -> ChatPair:
        if self._task.reverse:
            return ChatPair(alternating([pair.response]), pair.query)
        return ChatPair(self._recent(pair.context), pair.response)

    def pairs(self, split: str) -> Pairs:
        if split not in self._pairs:
            texts = self.texts(split)
            answers = Ragged.of(self.codec.ids(pair.response) for pair in texts)
            self._pairs[split] = Pairs(self.contexts([pair.context for pair in texts]), answers)
        return self._pairs[split]

    def contexts(self, contexts: Sequence[Context]) -> Ragged:
        rows = [self.codec.context_ids(self._recent(context)) for context in contexts]
        if cut := sum(len(row) > self.codec.limit for row in rows):
            warn(f"{cut} contexts keep only their last {self.codec.limit} tokens")
        return Ragged.of(row[-self.codec.limit :] for row in rows)

    def token_weights(
        self, split: str, rows: np.ndarray, by_word: Tensor, counts: list[int]
    ) -> Tensor:
        """From (rows, time) weights of `counts` words and an EOS, those of the model's tokens."""
        texts, tokenizer = self.texts(split), self._task.tokenizer
        by_token = np.zeros((len(rows), self.pairs(split).responses.sizes[rows].max()), np.float32)
        for row, count, weights, found in zip(
            rows, counts, by_word.cpu().numpy(), by_token, strict=True
        ):
            text = texts[row].response
            spans = self.codec.spans(text)
            ends = ends_in_response(text, tokenizer, count)
            found[: len(spans)] = carried(weights[:count], ends, spans)
            found[len(spans)] = weights[count]
        return torch.from_numpy(by_token).to(by_word.device)

    @functools.cached_property
    def words(self) -> WordEncoder:
        ids = {word: index for index, word in enumerate(self._task.target_words)}
        return WordEncoder(self._task.tokenizer, ids)

    def in_words(self, contexts: Tensor, answers: Tensor) -> tuple[Tensor, Tensor]:
        """The model's batches in DATA's words, for a calibrator."""
        task, ids = self._task, {word: index for index, word in enumerate(self._task.source_words)}
        turns = ([turn.content for turn in self.codec.context(row)] for row in contexts.tolist())
        sources = (task.history.encode(texts, task.tokenizer.encode).tokens for texts in turns)
        queries = Ragged.of([*(ids.get(word, UNK) for word in words), EOS] for words in sources)
        responses = Ragged.of(self.words.encode(self.codec.text(row)) for row in answers.tolist())
        return padded(queries, device=contexts.device), padded(responses, device=answers.device)

    def _recent(self, context: Context) -> Context:
        """A pretrained model knows what a system turn is, whatever it was tuned on."""
        kept = recent(context, self._task.history.turns)
        if context[0].role == SYSTEM and len(kept) == 1 < len(context):
            return context[0], *kept
        return kept
