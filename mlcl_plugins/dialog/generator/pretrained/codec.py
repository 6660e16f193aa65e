"""Between text, mlcl's token ids and a pretrained model's own.

mlcl and fairseq fix the ids 0 to 3, which mean something else to every pretrained model. So its
ids are moved up, and the token that ends its answers becomes EOS. A context is its turns, each
ended by EOS and, unless it is the user's, begun by its role; a turn's `extras` follow its text,
behind BOS. The chat template is applied last.
"""

import bisect
import copy
import functools
import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import BOS, EOS, NO_WORD, PAD, UNK, Ragged
from mlcl_plugins.dialog.data.turns import (
    ASSISTANT,
    SYSTEM,
    TOOL,
    USER,
    ChatPair,
    Context,
    Turn,
    alternating,
    since,
)
from mlcl_plugins.dialog.generator.pretrained.template import ChatTemplate, Refused
from mlcl_plugins.files.errors import InputError

if TYPE_CHECKING:
    from tokenizers import Encoding
    from transformers import PreTrainedTokenizerFast

_ROLES = dict(enumerate((SYSTEM, ASSISTANT, TOOL), UNK + 1))
_ROLE_IDS = {role: index for index, role in _ROLES.items()}
_OWN_SYMBOLS = ("<s>", "<pad>", "</s>", "<unk>", *(f"<{role}>" for role in _ROLES.values()))
_SHIFT = len(_OWN_SYMBOLS)
IMPOSSIBLE = -1e4  # a logit; finite, so that label smoothing stays so
# The rendered conversation may lack a prompt's last tokens: a `<think>`, or a line break that
# merges with the answer's indentation. A context that has an answer ends with this id for each.
UNSHARED = UNK


class Example(NamedTuple):
    """A pair in the tokens of its rendered conversation."""

    context: Context
    prompt: list[int]  # the model's own ids, up to the answer
    unshared: int
    answer: list[int]  # our ids, with EOS
    spans: np.ndarray  # (answer, 2) in the response; -1 for markup, reasoning, calls and EOS

    @property
    def size(self) -> int:
        return len(self.prompt) + len(self.answer)


class ChatCodec:
    """`size` is the model's number of logits. A prompt and its answer share `limit` tokens."""

    def __init__(
        self, tokenizer: "PreTrainedTokenizerFast", *, size: int, limit: int, with_start: bool
    ) -> None:
        self.tokenizer, self.limit, self.size = tokenizer, limit, size
        self.template = ChatTemplate(tokenizer, with_start=with_start)
        self._for_text = copy.deepcopy(tokenizer.backend_tokenizer)
        self._for_text.encode_special_tokens = True  # into pieces, like any other text
        self._for_text.no_truncation()
        self._for_text.no_padding()
        try:
            self.end = self._end_of_answer()
            probe = self.example(ChatPair(alternating(["?"]), "ANSWER"))
        except Refused as cause:
            raise InputError(
                f"the chat template refuses a query and its answer ({cause}). Give another model."
            ) from None
        # What the template writes before every answer, such as an empty `<think>` block.
        self.opening = self.text(probe.answer).partition("ANSWER")[0]

    @functools.cached_property
    def symbols(self) -> list[str]:
        """A distinct word without blanks for each id, as fairseq's dictionaries need."""
        pieces = self.tokenizer.convert_ids_to_tokens(list(range(self.size)))
        symbols = dict.fromkeys(_OWN_SYMBOLS)
        for index, piece in enumerate(pieces):
            fits = piece and piece.split() == [piece] and piece not in symbols
            symbols[piece if fits else f"<id:{index}>"] = None
        return list(symbols)

    @functools.cached_property
    def forms(self) -> Tensor:
        """For the echo loss: each id's number among the words and pieces, whatever their case."""
        texts = (self.text([token]).strip().casefold() for token in range(_SHIFT + self.size))
        numbers: dict[str, int] = {}
        return torch.tensor(
            [
                numbers.setdefault(text, len(numbers)) if any(map(str.isalnum, text)) else NO_WORD
                for text in texts
            ]
        )

    def ids(self, text: str) -> list[int]:
        return [*(token + _SHIFT for token in self._pieces(text).ids), EOS]

    def spans(self, text: str) -> np.ndarray:
        """Of `ids(text)`, as an `Example` has them."""
        return np.array([*self._pieces(text).offsets, (-1, -1)], dtype=np.int32)

    def text(self, ids: Iterable[int]) -> str:
        tokens = [token - _SHIFT for token in ids if token >= _SHIFT]
        return self.tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def context_ids(self, context: Sequence[Turn], unshared: int = 0) -> list[int]:
        ids = []
        for turn in context:
            ids += [_ROLE_IDS[turn.role]] if turn.role in _ROLE_IDS else []
            ids += self.ids(turn.content)
            if turn.extras or turn.content[:1] == " ":  # which some tokenisers do not give back
                ids[-1:] = [BOS, *self.ids(json.dumps(turn.message()))]
        return ids + [UNSHARED] * unshared

    def context(self, ids: Iterable[int]) -> Context:
        turns, current = [], []
        for token in ids:
            current.append(token)
            if token == EOS and BOS in current:
                turns.append(Turn.of(json.loads(self.text(current[current.index(BOS) :]))))
            elif token == EOS:
                turns.append(Turn(_ROLES.get(current[0], USER), self.text(current)))
            current = [] if token == EOS else current
        return tuple(turns)

    def last_turns(self, contexts: Tensor) -> Tensor:
        """The query of each padded context, as an answer of the reverse model."""
        queries = (self.as_reverse_answer(self.context(row)[-1]) for row in contexts.tolist())
        return padded(Ragged.of(queries), device=contexts.device)

    def as_reverse_answer(self, query: Turn) -> list[int]:
        return self.ids(query.text)[-(self.limit // 2) :]

    def prompt(self, context: Context) -> list[int]:
        """The model's own ids."""
        return self._encoded(self.template.render(context, as_prompt=True)).ids

    def example(self, pair: ChatPair) -> Example:
        asked = self.template.render(pair.context, as_prompt=True)
        whole = self.template.render([*pair.context, pair.answer])
        if not whole.startswith(asked):
            before = self.template.render(pair.context)
            if _shared([asked, whole]) < _shared([asked, before]):
                raise Refused("it writes the earlier turns differently once they are answered")
        prompt, tokens = self._encoded(asked).ids, self._encoded(whole)
        ids, start = tokens.ids, _shared([prompt, tokens.ids])
        stop = max((n for n in range(start, len(ids)) if ids[n] == self.end), default=len(ids))
        offsets = np.array(tokens.offsets[start:stop], dtype=np.int32).reshape(-1, 2)
        answer = [*(token + _SHIFT for token in ids[start:stop]), EOS]
        spans = _spans_in(self.template.escaped(pair.response), whole, offsets)
        return Example(pair.context, ids[:start], len(prompt) - start, answer, spans)

    def fitted(self, pair: ChatPair) -> Example | None:
        """Without its oldest rounds if the limit asks for it. None if even the last is too long."""

        @functools.cache
        def example(context: Context) -> Example:
            return self.example(ChatPair(context, pair.response, extras=pair.extras))

        found = example(longest_fitting(pair.context, lambda c: example(c).size <= self.limit))
        return found if found.size <= self.limit else None

    def to_model(self, ids: Tensor) -> Tensor:
        """The model's own ids for those of answers."""
        return torch.where((ids == EOS) | (ids == PAD), self.end, (ids - _SHIFT).clamp(min=0))

    def from_model(self, logits: Tensor) -> Tensor:
        """The model's (rows, its vocabulary) logits, by our ids and in fp32."""
        moved = F.pad(logits, (_SHIFT, 0), value=IMPOSSIBLE).float()
        moved[:, EOS] = logits[:, self.end]
        moved[:, self.end + _SHIFT] = IMPOSSIBLE
        return moved

    def encode(self, text: str) -> str:
        """With `decode`, what fairseq's commands ask of a tokeniser."""
        return " ".join(self.symbols[token] for token in self.ids(text.rstrip("\n"))[:-1])

    def decode(self, symbols: str) -> str:
        """On one line."""
        return " ".join(self.text(self._ids_of.get(s, UNK) for s in symbols.split()).split())

    @functools.cached_property
    def _ids_of(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    def _pieces(self, text: str) -> "Encoding":
        return self._for_text.encode(text, add_special_tokens=False)

    def _encoded(self, rendered: str) -> "Encoding":
        return self.tokenizer(rendered, add_special_tokens=False, verbose=False).encodings[0]

    def _end_of_answer(self) -> int:
        """The control token that the template puts after an answer."""
        marker = "ANSWER"
        after = self.template.render([Turn(USER, "?"), Turn(ASSISTANT, marker)])
        found = self.template.control.search(after.rpartition(marker)[2])
        if end := found[0] if found else self.tokenizer.eos_token:
            return self.tokenizer.convert_tokens_to_ids(end)
        raise InputError(
            f"{self.tokenizer.name_or_path} has no token that ends an answer. Give another model."
        )


def longest_fitting(context: Context, fits: Callable[[Context], bool]) -> Context:
    """The context from the earliest request on that `fits`, or else from its last request.

    A system turn stays. A start that the template refuses, such as a greeting, does not fit.
    """

    def accepted(start: int) -> bool:
        try:
            return fits(since(context, start))
        except Refused:
            return False

    if accepted(0):
        return context
    starts = [place for place, turn in enumerate(context) if turn.role == USER] or [0]
    return since(
        context, starts[bisect.bisect_left(starts, True, hi=len(starts) - 1, key=accepted)]
    )


def _shared(sequences: list) -> int:
    return len(os.path.commonprefix(sequences))  # noqa: RUF071 (these are no paths)


def _spans_in(response: str, whole: str, offsets: np.ndarray) -> np.ndarray:
    """An example's spans. A template may trim the response, or move its `<think>` block."""
    spans = np.full((len(offsets) + 1, 2), -1, dtype=np.int32)
    parts = (response, response.strip(), response.rpartition("</think>")[2].strip())
    for part in filter(None, parts if len(offsets) else ()):
        if (start := whole.rfind(part, max(offsets[0, 0] - 1, 0), offsets[-1, 1] + 1)) >= 0:
            inside = (offsets[:, 1] > start) & (offsets[:, 0] < start + len(part))
            spans[:-1][inside] = (offsets[inside] - start).clip(0, len(part)) + response.rfind(part)
            break
    return spans
