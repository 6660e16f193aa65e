"""DATA as a pretrained model reads it: each pair's exact text, in the model's own tokens."""

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from fairseq.tasks import FairseqTask
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import EOS, UNK, Pairs, Ragged
from mlcl_plugins.dialog.data.turns import (
    ChatPair,
    Context,
    alternating,
    conversations,
    recent_rounds,
)
from mlcl_plugins.dialog.generator.pretrained.codec import ChatCodec, Example, longest_fitting
from mlcl_plugins.dialog.generator.pretrained.loading import load_codec
from mlcl_plugins.dialog.generator.pretrained.template import Refused
from mlcl_plugins.dialog.weighting.chat_rollouts import WordEncoder
from mlcl_plugins.dialog.weighting.spans import token_weights
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.tasks.dialog_dataset import ConversationDataset, DialogDataset
from mlcl_plugins.text.pretrained import Pretrained


def example_of(pair: ChatPair, codec: ChatCodec, place: str) -> Example:
    """Of prepared data, in which every pair should fit. None is ever skipped."""
    try:
        if example := codec.fitted(pair):
            return example
        cause = f"with its query it has more than {codec.limit:,} tokens"
    except Refused as refusal:
        cause = f"the chat template refuses it ({refusal})"
    raise InputError(
        f"{place}: the model cannot read the response {excerpt(pair.answer.text)}, since {cause}. "
        "Give `mlcl dialog prepare` this model as --pretrained."
    )


class _Split(NamedTuple):
    texts: list[ChatPair]  # in the model's direction, and with the turns that it reads
    pairs: Pairs
    spans: list[np.ndarray]  # as an `Example` has them
    sizes: np.ndarray  # of each prompt with its answer


class ChatText:
    """A checkpoint of 0.3.0 is not `is_whole`: it reads no calls, and adds no start token."""

    def __init__(
        self, task: FairseqTask, base: Pretrained, limit: int | None, *, is_whole: bool
    ) -> None:
        self.base, self.codec = base, load_codec(base, limit, with_start=is_whole)
        self.is_whole, self._task = is_whole, task
        self._split = functools.cache(self._read)

    def texts(self, split: str) -> list[ChatPair]:
        return self._split(split).texts

    def pairs(self, split: str) -> Pairs:
        return self._split(split).pairs

    def dataset(self, split: str, *, is_training: bool) -> DialogDataset:
        """In training, an item of data that was prepared for the model is a conversation."""
        task, (texts, pairs, _, sizes) = self._task, self._split(split)
        by_length = split != task.train_split  # its batches have no padding to spare
        options: dict[str, Any] = {"split": split, "by_length": by_length}
        if is_training and task.folder.pretrained and not task.reverse:
            return ConversationDataset(pairs, conversations(texts), sizes, **options)
        return DialogDataset(pairs.queries, pairs.responses, **options)

    def _read(self, split: str) -> _Split:
        codec, rows, cut = self.codec, [], 0
        for line, pair in enumerate(self._task.folder.chat_pairs(split), 1):
            pair = dataclasses.replace(pair, context=self._recent(pair.context))
            context, _, unshared, answer, spans = example = example_of(
                pair, codec, f"{self._task.folder.path}/{split}.response:{line}"
            )
            cut += context != pair.context
            if self._task.reverse:  # it reads what the generator writes, as it will under MMI
                context, unshared = alternating([codec.text(answer)]), 0
                pair = ChatPair(context, pair.context[-1].text)
                answer = codec.as_reverse_answer(pair.answer)
                spans = codec.spans(pair.response)[-len(answer) :]
            source = np.array(codec.context_ids(context, unshared), np.int32)
            text = dataclasses.replace(pair, context=context)
            rows.append((text, source, np.array(answer, np.int32), spans, example.size))
        if cut:
            warn(f"{cut:,} pairs of '{split}' lose their oldest turns, which the model cannot read")
        texts, sources, answers, all_spans, sizes = map(list, zip(*rows, strict=True))
        pairs = Pairs(Ragged.of(sources), Ragged.of(answers))
        return _Split(texts, pairs, all_spans, np.array(sizes))

    def as_asked(self, pair: ChatPair) -> ChatPair:
        return dataclasses.replace(pair, context=self._with_room(self._recent(pair.context)))

    def contexts(self, contexts: Sequence[Context]) -> Ragged:
        """To be answered. Each leaves room for an answer."""
        asked = list(map(self._recent, contexts))
        kept = list(map(self._with_room, asked))
        if cut := sum(map(operator.ne, asked, kept)):
            warn(
                f"{cut} contexts lose their oldest part: the chat template refuses it, or it "
                f"leaves an answer no room in {self.codec.limit:,} tokens"
            )
        return Ragged.of(map(self.codec.context_ids, kept))

    def _with_room(self, context: Context) -> Context:
        """Old rounds make room for the longest answer. The rest goes only if it leaves none."""
        codec, limit = self.codec, self.codec.limit
        room = limit - min(self._task.stored["longest_response"] + 1, limit // 2)
        kept = longest_fitting(context, lambda turns: len(codec.prompt(turns)) <= room)
        with contextlib.suppress(Refused):
            if len(codec.prompt(kept)) <= max(room, limit * 7 // 8):
                return kept
        query = context[-1]
        try:
            excess = max(len(codec.prompt((query,))) - room, 0)
        except Refused as cause:
            raise InputError(
                f"the chat template refuses the query {excerpt(query.text)} ({cause}). "
                "End the conversation with a user's turn."
            ) from None
        return (query._replace(content=codec.text(codec.ids(query.content)[excess:])),)

    def token_weights(
        self, split: str, rows: np.ndarray, by_word: Tensor, counts: list[int]
    ) -> Tensor:
        """From (rows, time) weights of `counts` words and an EOS, those of the model's tokens."""
        (texts, _, spans, _), tokenizer = self._split(split), self._task.tokenizer
        by_token = [
            token_weights(weights[: count + 1], texts[row].response, tokenizer, spans[row])
            for row, count, weights in zip(rows, counts, by_word.cpu().numpy(), strict=True)
        ]
        return pad_sequence(list(map(torch.from_numpy, by_token)), True).to(by_word.device)

    def response(self, ids: Sequence[int]) -> str:
        """A generated answer, less what the template writes before every one."""
        text = self.codec.text(ids).removeprefix(self.codec.opening)
        is_indented = self.is_whole and text.startswith(("  ", "\t"))
        return text.rstrip() if is_indented else text.strip()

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
        responses = Ragged.of(self.words.encode(self.response(row)) for row in answers.tolist())
        return padded(queries, device=contexts.device), padded(responses, device=answers.device)

    def _recent(self, context: Context) -> Context:
        return recent_rounds(context, self._task.history.turns)
