"""How likely SmolLM2 finds the first tokens of an answer, which a context tells most about."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

from mlcl_plugins.dialog.calibrator.pretrained.language_model import batches_by_size
from mlcl_plugins.dialog.data.turns import alternating
from mlcl_plugins.text.devices import best_device, dtype_for
from mlcl_plugins.text.pretrained import Pretrained

_PROMPT_TOKENS, _ANSWER_TOKENS = 193, 32


class AnswerLikelihood:
    def __init__(self, base: Pretrained) -> None:
        self._tokenizer, self._device = base.tokenizer(), best_device()
        self._model = base.model("AutoModelForCausalLM", dtype_for("auto")).to(self._device)

    def log_probabilities(
        self, contexts: Sequence[Sequence[str]], answers: Sequence[str]
    ) -> list[np.ndarray]:
        """Of each token. The chat template's system turn is left out, since it tells nothing."""
        rows = []
        for context, answer in zip(contexts, answers, strict=True):
            turns = (
                f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text, *_ in alternating(context)
            )
            prompt = self._encode("".join(turns) + "<|im_start|>assistant\n")[-_PROMPT_TOKENS:]
            rows.append((prompt, self._encode(f"{answer[:2000]}<|im_end|>")[:_ANSWER_TOKENS]))
        found: dict[int, np.ndarray] = {}
        for batch in batches_by_size([len(prompt) + len(start) for prompt, start in rows]):
            found.update(zip(batch, self._read([rows[n] for n in batch]), strict=True))
        return [found[n] for n in range(len(rows))]

    @torch.inference_mode()
    def _read(self, rows: list[tuple[list[int], list[int]]]) -> list[np.ndarray]:
        """Padding comes last, where no token sees it."""
        model, device = self._model, self._device
        tokens = pad_sequence([torch.tensor(prompt + start) for prompt, start in rows], True)
        with torch.autocast(device.type, torch.bfloat16, model.dtype == torch.bfloat16):
            embedded = model.get_input_embeddings()(tokens.to(device)).float()
            states = model.base_model(inputs_embeds=embedded, use_cache=False).last_hidden_state
            before = [states[n, len(p) - 1 :][: len(start)] for n, (p, start) in enumerate(rows)]
            logits = model.lm_head(torch.cat(before)).float()
        targets = torch.tensor([token for _, start in rows for token in start], device=device)
        found = -F.cross_entropy(logits, targets, reduction="none").cpu()
        return [part.numpy() for part in found.split([len(start) for _, start in rows])]

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer(valid(text), add_special_tokens=False, verbose=False).input_ids


def valid(text: str) -> str:
    """Tokenisers refuse half of a surrogate pair, which JSON can hold."""
    return text.encode(errors="replace").decode()
