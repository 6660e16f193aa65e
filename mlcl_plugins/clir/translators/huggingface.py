"""Candidates from a Hugging Face sequence-to-sequence model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mlcl_plugins.clir.translators.language_codes import model_codes, set_languages
from mlcl_plugins.text.devices import best_device
from mlcl_plugins.text.pretrained import Pretrained

_MAX_INPUT_TOKENS = 256
_MAX_OUTPUT_TOKENS = 500  # many models have 512 positions
_HYPOTHESES_PER_BATCH, _INPUT_TOKENS_PER_BATCH = 128, 4096  # the latter over all hypotheses
_LOGITS_AT_ONCE = 2**24


class Decoded(NamedTuple):
    hypotheses: list[tuple[str, float]]  # each with its natural-log probability per token
    output_cut: bool  # of any hypothesis


class PretrainedTranslator:
    def __init__(
        self, name: str, *, prefix: str, nbest: int, query_lang: str | None, doc_lang: str | None
    ) -> None:
        base = Pretrained(name)
        self._tokenizer = base.tokenizer()
        self._model = base.model("AutoModelForSeq2SeqLM", torch.float32).to(best_device())
        self._generation = self._model.generation_config
        self._generation.max_length = None  # each batch has its own
        set_languages(self._tokenizer, self._generation, query_lang=query_lang, doc_lang=doc_lang)
        self._code_tokens = set(model_codes(self._tokenizer).values())
        self._prefix, self._nbest = prefix, nbest

    def pieces(self, sentence: str) -> list[str]:
        """The sentence, halved for as long as it is too long for the model."""
        if len(sentence) < 2 or self._length(sentence) <= _MAX_INPUT_TOKENS:
            return [sentence]
        middle = len(sentence) // 2
        cut = max(sentence.rfind(" ", middle // 2, middle + 1), 0) or middle
        return self.pieces(sentence[:cut].strip()) + self.pieces(sentence[cut:].strip())

    def translate(self, pieces: Sequence[str]) -> Iterator[dict[str, Decoded]]:
        """A batch at a time, the longest first."""
        lengths = {piece: self._length(piece) for piece in pieces}
        waiting = sorted(lengths, key=lengths.__getitem__)
        while waiting:
            longest = max(lengths[waiting[-1]], 1)
            hypotheses = min(_HYPOTHESES_PER_BATCH, _INPUT_TOKENS_PER_BATCH // longest)
            size = min(max(1, hypotheses // self._nbest), len(waiting))
            yield self._translate_batch([waiting.pop() for _ in range(size)])

    def _length(self, text: str) -> int:
        return len(self._tokenizer(self._prefix + text, verbose=False)["input_ids"])

    @torch.inference_mode()
    def _translate_batch(self, sentences: list[str]) -> dict[str, Decoded]:
        texts = [self._prefix + sentence for sentence in sentences]
        inputs = self._tokenizer(texts, return_tensors="pt", padding=True).to(self._model.device)
        limit = min(2 * inputs["input_ids"].shape[1] + 10, _MAX_OUTPUT_TOKENS)
        sequences = self._model.generate(
            **inputs,
            num_beams=self._nbest,
            num_return_sequences=self._nbest,
            do_sample=False,
            max_new_tokens=limit,
            return_dict_in_generate=False,
        )
        encoded = self._model.get_encoder()(**inputs).last_hidden_state
        translations = {}
        for row, sentence in enumerate(sentences):
            own = sequences[row * self._nbest : (row + 1) * self._nbest]
            sizes = self._sizes(own)
            scores = self._scores(encoded[row], inputs["attention_mask"][row], own, sizes)
            translations[sentence] = Decoded(
                list(zip(map(self._text, own.tolist()), scores, strict=True)),
                output_cut=int(sizes.max()) >= limit,
            )
        return translations

    def _sizes(self, sequences: Tensor) -> Tensor:
        """The tokens after each sequence's start symbol, up to and with its end symbol."""
        generated = sequences[:, 1:]
        ends = generated.new_tensor(self._generation.eos_token_id or self._tokenizer.eos_token_id)
        before_the_end = (torch.isin(generated, ends).cumsum(dim=1) == 0).sum(dim=1)
        return (before_the_end + 1).clamp(max=generated.shape[1])

    def _scores(
        self, encoded: Tensor, mask: Tensor, sequences: Tensor, sizes: Tensor
    ) -> list[float]:
        """Score one sentence's hypotheses in a pass of their own. `generate` gives their scores
        only together with those of the whole vocabulary at every step, which takes gigabytes."""
        from transformers.modeling_outputs import BaseModelOutput

        width = int(sizes.max())
        step = max(1, _LOGITS_AT_ONCE // (width * len(self._tokenizer)))
        parts = []
        for part in sequences[:, : width + 1].split(step):
            logits = self._model(
                encoder_outputs=BaseModelOutput(encoded.expand(len(part), -1, -1)),
                attention_mask=mask.expand(len(part), -1),
                decoder_input_ids=part[:, :-1].contiguous(),
                use_cache=False,
            ).logits.float()
            parts.append(logits.gather(2, part[:, 1:, None])[..., 0] - logits.logsumexp(dim=2))
        chosen = torch.arange(width, device=sizes.device) < sizes[:, None]
        chosen[:, 0] = self._generation.forced_bos_token_id is None  # a forced token is no choice
        return (torch.cat(parts).where(chosen, 0).sum(dim=1) / chosen.sum(dim=1)).tolist()

    def _text(self, tokens: list[int]) -> str:
        words = [token for token in tokens if token not in self._code_tokens]
        return self._tokenizer.decode(words, skip_special_tokens=True)
