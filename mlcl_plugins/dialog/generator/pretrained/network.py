"""A transformers model that reads contexts and answers in mlcl's ids."""

import contextlib
import functools
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog.data.tokens import EOS, PAD
from mlcl_plugins.dialog.generator.pretrained.body import head_logits, hidden_states
from mlcl_plugins.dialog.generator.pretrained.codec import IMPOSSIBLE, UNSHARED, ChatCodec
from mlcl_plugins.dialog.generator.pretrained.packing import Continuations, Sequences, hosts_of
from mlcl_plugins.dialog.generator.softmax import in_slices

if TYPE_CHECKING:
    from transformers import PreTrainedModel

LOGITS_AT_ONCE = 2**24  # 64 MiB in fp32
_LOGITS_ON_CPU = 2**22  # larger blocks leave its cache, and cost fresh pages each time
TOKENS_AT_ONCE = 8192  # with padding; more rows than that go through the model in several passes
# Tokens x layers x width. A batch with more does not keep its activations, about 4 GiB in fp32.
_KEPT_STATES = 2**25


class ChatNetwork(nn.Module):
    """`contexts` and `answers` are (rows, time) ids, padded on the right."""

    def __init__(self, lm: "PreTrainedModel", codec: ChatCodec, dtype: torch.dtype) -> None:
        super().__init__()
        self.lm, self.codec, self._bf16 = lm, codec, dtype == torch.bfloat16

    def nll(self, contexts: Tensor, answers: Tensor) -> Tensor:
        """(rows, time) -log p of each token of the answers, and 0 at padding."""
        return -self.log_probs(contexts, answers, answers[:, :, None]).squeeze(2)

    def log_probs(
        self, contexts: Tensor, answers: Tensor, asked: Tensor, *, with_mean: bool = False
    ) -> Tensor:
        """(rows, time, count) log p of the tokens `asked`, at each step; 0 at padding.

        `with_mean` adds a last column for label smoothing: the mean over the whole vocabulary.
        """
        present = answers != PAD
        states = self._answer_states(contexts, answers[:, :-1], present)
        score = functools.partial(self._log_probs_at, with_mean=with_mean)
        most = min(LOGITS_AT_ONCE, _LOGITS_ON_CPU) if states.is_cpu else LOGITS_AT_ONCE
        size = most // self.lm.config.vocab_size
        found = in_slices(score, states, asked[present], size=size)
        return found.new_zeros(*present.shape, found.size(1)).index_put((present,), found)

    def logits(self, contexts: Tensor, starts: Tensor) -> Tensor:
        """(rows, time + 1, vocabulary): for an answer's first token, and after each of `starts`.

        Only fairseq's own criteria need them all at once.
        """
        present = F.pad(starts != PAD, (1, 0), value=True)
        logits = self.codec.from_model(self._head(self._answer_states(contexts, starts, present)))
        return logits.new_zeros(*present.shape, logits.size(1)).index_put((present,), logits)

    def begin(self, contexts: Tensor, starts: Tensor) -> tuple[Continuations, Tensor]:
        """Answers that begin with `starts`, and the (rows, vocabulary) logits of what follows."""
        contexts = contexts.masked_fill(contexts == UNSHARED, PAD)  # no answer is known here
        rows = Continuations(*self._joined(contexts, starts, (starts != PAD).sum(1)))
        return rows, self._next_logits(rows)

    def advance(self, rows: Continuations, tokens: Tensor) -> Tensor:
        """Append a token to each row, and return the next logits."""
        rows.append(self.codec.to_model(tokens))
        return self._next_logits(rows)

    def _next_logits(self, rows: Continuations) -> Tensor:
        """A row that reaches the limit must end."""
        last = self.codec.limit - 2
        rows.positions = rows.positions.clamp(max=last + 1)  # a search may keep an ended row
        with self._precision():
            states = hidden_states(self.lm, rows)
        logits = self.codec.from_model(self._head(states[rows.newest]))
        goes_on = torch.arange(logits.size(1), device=logits.device) != EOS
        is_full = rows.positions[rows.newest] >= last
        return logits.masked_fill_(is_full[:, None] & goes_on, IMPOSSIBLE)

    def _log_probs_at(self, states: Tensor, asked: Tensor, *, with_mean: bool) -> Tensor:
        log_probs = self._head(states).log_softmax(1, dtype=torch.float32)
        found = log_probs.gather(1, self.codec.to_model(asked))
        return torch.cat([found, log_probs.mean(1, keepdim=True)], 1) if with_mean else found

    def _answer_states(self, contexts: Tensor, starts: Tensor, present: Tensor) -> Tensor:
        """(tokens, hidden): the states that predict an answer's token, where one is `present`."""
        counts = present.sum(1)
        tokens, lengths = self._joined(contexts, starts, counts - 1)
        columns = torch.arange(tokens.size(1), device=tokens.device)
        predicts = (columns < lengths[:, None]) & (columns >= (lengths - counts)[:, None])
        kept, hosts = hosts_of(tokens, lengths)
        tokens, lengths = tokens[kept], lengths[kept]
        recompute = torch.is_grad_enabled() and self._is_large(lengths)
        states, step = [], max(TOKENS_AT_ONCE // tokens.size(1), 1)
        for first in range(0, len(tokens), step):
            rows = slice(first, first + step)
            width = int(lengths[rows].max())
            sequences = Sequences(tokens[rows, :width], lengths[rows])
            with self._precision():
                packed = hidden_states(self.lm, sequences, recompute=recompute)
            hosted = (hosts >= first) & (hosts < first + step)
            places = sequences.places[hosts[hosted] - first]
            states.append(packed[places[predicts[hosted, :width]]])
        return torch.cat(states)

    def _is_large(self, lengths: Tensor) -> bool:
        """Attention alone works on the padded batch, and has about an eighth of the activations."""
        tokens = int(lengths.sum() + len(lengths) * lengths.max() // 8)
        return tokens * self.lm.config.num_hidden_layers * self.lm.config.hidden_size > _KEPT_STATES

    def _joined(self, contexts: Tensor, starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Each prompt and then `counts` of its `starts`, in the model's ids; and the lengths."""
        distinct, owners = contexts.unique(dim=0, return_inverse=True)
        prompts = list(map(self._prompt, distinct.tolist()))
        parts = zip(
            owners.tolist(), self.codec.to_model(starts).tolist(), counts.tolist(), strict=True
        )
        joined = (prompts[owner] + start[:count] for owner, start, count in parts)
        rows = [torch.tensor(row[-self.codec.limit :]) for row in joined]  # MMI's may be too long
        lengths = torch.tensor([len(row) for row in rows])
        return pad_sequence(rows, batch_first=True).to(contexts.device), lengths.to(contexts.device)

    def _prompt(self, context: list[int]) -> list[int]:
        prompt = self.codec.prompt(self.codec.context(context))
        return prompt[: len(prompt) - context.count(UNSHARED)]

    def _head(self, states: Tensor) -> Tensor:
        with self._precision():
            return head_logits(self.lm, states)

    def _precision(self) -> contextlib.AbstractContextManager:
        if not self._bf16:
            return contextlib.nullcontext()  # which leaves --amp in force
        return torch.autocast(self.lm.device.type, torch.bfloat16)
