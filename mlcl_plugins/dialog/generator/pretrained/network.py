"""A transformers model that reads contexts and answers in mlcl's ids."""

import contextlib
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.generator.pretrained.codec import ChatCodec
from mlcl_plugins.dialog.generator.pretrained.packing import Continuations, Layout, Sequences

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class ChatNetwork(nn.Module):
    """`contexts` and `answers` are (rows, time) ids, padded on the right."""

    def __init__(self, lm: "PreTrainedModel", codec: ChatCodec, dtype: torch.dtype) -> None:
        super().__init__()
        self.lm, self.codec, self._bf16 = lm, codec, dtype == torch.bfloat16

    def nll(self, contexts: Tensor, answers: Tensor) -> Tensor:
        """(rows, time) -log p of each token of the answers, and 0 at padding."""
        return -self.log_probs(contexts, answers, answers[:, :, None]).squeeze(2)

    def log_probs(self, contexts: Tensor, answers: Tensor, asked: Tensor) -> Tensor:
        """(rows, time, count) log p of the tokens `asked`, at each step; 0 at padding."""
        present = answers != PAD
        logits = self._answer_logits(contexts, answers[:, :-1], present)
        found = logits.float().log_softmax(1).gather(1, self.codec.to_model(asked[present]))
        return found.new_zeros(asked.shape).index_put((present,), found)

    def logits(self, contexts: Tensor, starts: Tensor) -> Tensor:
        """(rows, time + 1, vocabulary): for an answer's first token, and after each of `starts`."""
        present = F.pad(starts != PAD, (1, 0), value=True)
        logits = self.codec.from_model(self._answer_logits(contexts, starts, present))
        return logits.new_zeros(*present.shape, logits.size(1)).index_put((present,), logits)

    def begin(self, contexts: Tensor, starts: Tensor) -> tuple[Continuations, Tensor]:
        """Answers that begin with `starts`, and the (rows, vocabulary) logits of what follows."""
        rows = Continuations(*self._joined(contexts, starts, (starts != PAD).sum(1)))
        return rows, self.codec.from_model(self._run(rows, rows.newest))

    def advance(self, rows: Continuations, tokens: Tensor) -> Tensor:
        """Append a token to each row, and return the next logits."""
        rows.append(self.codec.to_model(tokens))
        return self.codec.from_model(self._run(rows, rows.newest))

    def _answer_logits(self, contexts: Tensor, starts: Tensor, present: Tensor) -> Tensor:
        """Only where `present`: the output layer is a fifth of a small model."""
        counts = present.sum(1)
        tokens, lengths = self._joined(contexts, starts, counts - 1)
        sequences = Sequences(tokens, lengths)
        columns = torch.arange(tokens.size(1), device=tokens.device)
        predicts = sequences.filled & (columns >= (lengths - counts)[:, None])
        return self._run(sequences, sequences.places[predicts])

    def _joined(self, contexts: Tensor, starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Each prompt and then `counts` of its `starts`, in the model's ids; and the lengths."""
        distinct, owners = contexts.unique(dim=0, return_inverse=True)
        prompts = [self.codec.prompt(self.codec.context(ids)) for ids in distinct.tolist()]
        parts = zip(
            owners.tolist(), self.codec.to_model(starts).tolist(), counts.tolist(), strict=True
        )
        rows = [torch.tensor(prompts[owner] + start[:count]) for owner, start, count in parts]
        lengths = torch.tensor([len(row) for row in rows])
        return pad_sequence(rows, batch_first=True).to(contexts.device), lengths.to(contexts.device)

    def _run(self, layout: Layout, places: Tensor) -> Tensor:
        """(places, the model's vocabulary)"""
        in_bf16 = torch.autocast(places.device.type, torch.bfloat16)
        with in_bf16 if self._bf16 else contextlib.nullcontext():  # which leaves --amp in force
            output = self.lm(
                input_ids=layout.tokens[None],
                position_ids=layout.positions[None],
                use_cache=False,
                logits_to_keep=places,
                layout=layout,
            )
        return output.logits[0]
