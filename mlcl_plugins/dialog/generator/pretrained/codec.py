"""Between text, mlcl's token ids and a pretrained model's own.

mlcl and fairseq fix the ids 0 to 3, which mean something else to every pretrained model. So its
ids are moved up, and the token that ends its answers becomes EOS. A context is its turns, each
ended by EOS and, unless it is the user's, begun by its role. The chat template is applied last.
"""

import copy
import functools
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import jinja2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import EOS, NO_WORD, PAD, UNK, Ragged
from mlcl_plugins.dialog.data.turns import ASSISTANT, SYSTEM, TOOL, USER, Context, Turn
from mlcl_plugins.files.errors import InputError, warn

if TYPE_CHECKING:
    from tokenizers import Encoding
    from transformers import PreTrainedTokenizerFast

_ROLES = dict(enumerate((SYSTEM, ASSISTANT, TOOL), UNK + 1))
_ROLE_IDS = {role: index for index, role in _ROLES.items()}
_OWN_SYMBOLS = ("<s>", "<pad>", "</s>", "<unk>", *(f"<{role}>" for role in _ROLES.values()))
_SHIFT = len(_OWN_SYMBOLS)
_IMPOSSIBLE = -1e4  # a logit; finite, so that label smoothing stays so
_PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if loop.last and message.role == 'assistant' else '\n' }}{% endfor %}"
    "{{ 'Assistant:\n' if add_generation_prompt else '' }}"
)


class ChatCodec:
    """`size` is the model's number of logits. A prompt and an answer have `limit` tokens each."""

    def __init__(self, tokenizer: "PreTrainedTokenizerFast", *, size: int, limit: int) -> None:
        if not tokenizer.chat_template:
            tokenizer.chat_template = _PLAIN_TEMPLATE
        self.tokenizer, self.limit, self.size = tokenizer, limit, size
        controls = {t.content for t in tokenizer.added_tokens_decoder.values() if t.special}
        self._control = re.compile("|".join(map(re.escape, sorted(controls))) or "(?!)")
        self._for_text = copy.deepcopy(tokenizer.backend_tokenizer)
        self._for_text.encode_special_tokens = True  # into pieces, like any other text
        self._for_text.no_truncation()
        self._for_text.no_padding()
        self.end = self._end_of_answer()
        self._warned = False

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
        """(tokens, 2): where each token of the text starts and ends. EOS has none."""
        return np.array(self._pieces(text).offsets, dtype=np.int64).reshape(-1, 2)

    def text(self, ids: Iterable[int]) -> str:
        tokens = [token - _SHIFT for token in ids if token >= _SHIFT]
        return self.tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def context_ids(self, context: Sequence[Turn]) -> list[int]:
        ids = []
        for role, content in context:
            ids += [_ROLE_IDS[role]] if role in _ROLE_IDS else []
            ids += self.ids(content)
        return ids

    def context(self, ids: Iterable[int]) -> Context:
        turns, current = [], []
        for token in ids:
            current.append(token)
            if token == EOS:
                turns.append(Turn(_ROLES.get(current[0], USER), self.text(current)))
                current = []
        return tuple(turns)

    def last_turns(self, contexts: Tensor) -> Tensor:
        """The query of each padded context, as an answer of the reverse model."""
        queries = (self.ids(self.context(row)[-1].content) for row in contexts.tolist())
        return padded(Ragged.of(row[-self.limit :] for row in queries), device=contexts.device)

    def prompt(self, context: Context) -> list[int]:
        """The model's own ids. The oldest turns go if the template or the limit has no room."""
        turns = [Turn(role, self._as_text(content)) for role, content in context]
        while True:
            try:
                rendered = self._rendered(turns, add_generation_prompt=True)
            except jinja2.TemplateError as error:
                self._report_refusal(error, turns)
            else:
                ids = self.tokenizer(rendered, add_special_tokens=False, verbose=False)["input_ids"]
                if len(ids) <= self.limit or len(turns) == 1:
                    return ids[-self.limit :]
            turns.pop(int(len(turns) > 2 and turns[0].role == SYSTEM))

    def to_model(self, ids: Tensor) -> Tensor:
        """The model's own ids for those of answers."""
        return torch.where((ids == EOS) | (ids == PAD), self.end, (ids - _SHIFT).clamp(min=0))

    def from_model(self, logits: Tensor) -> Tensor:
        """The model's (rows, its vocabulary) logits, by our ids and in fp32."""
        moved = F.pad(logits, (_SHIFT, 0), value=_IMPOSSIBLE).float()
        moved[:, EOS] = logits[:, self.end]
        moved[:, self.end + _SHIFT] = _IMPOSSIBLE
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

    def _as_text(self, content: str) -> str:
        """A zero-width space keeps a typed `<|im_end|>` from ending the turn."""
        return self._control.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", content)

    def _rendered(self, turns: Sequence[Turn], **options: bool) -> str:
        messages = [turn._asdict() for turn in turns]
        return self.tokenizer.apply_chat_template(messages, tokenize=False, **options)

    def _end_of_answer(self) -> int:
        """The control token that the template puts after an answer."""
        marker = "ANSWER"
        after = self._rendered([Turn(USER, "?"), Turn(ASSISTANT, marker)]).rpartition(marker)[2]
        found = self._control.search(after)
        if end := found[0] if found else self.tokenizer.eos_token:
            return self.tokenizer.convert_tokens_to_ids(end)
        raise InputError(
            f"{self.tokenizer.name_or_path} has no token that ends an answer. Give another model."
        )

    def _report_refusal(self, error: jinja2.TemplateError, turns: list[Turn]) -> None:
        if len(turns) == 1:
            raise InputError(f"the chat template refuses a query ({error}). Give another model.")
        if not self._warned:
            warn(f"the chat template refuses some earlier turns ({error}), so they are left out.")
        self._warned = True
