"""Candidates from a Hugging Face sequence-to-sequence model."""

import json
from collections.abc import Iterator, Sequence

from tqdm import tqdm

from mlcl_plugins.files.errors import InputError, warn

_MAX_TOKENS = 256
_HYPOTHESES_PER_BATCH = 128


class PretrainedTranslator:
    def __init__(self, name: str, *, prefix: str, nbest: int) -> None:
        try:
            import torch
            from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
        except ImportError:
            raise InputError(
                "this needs transformers. In mlcl's checkout, run `pip install '.[pretrained]'`."
            ) from None
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(name)
            model = AutoModelForSeq2SeqLM.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{name} did not load ({str(error).splitlines()[0]}). "
                "Give the name or folder of a sequence-to-sequence model."
            ) from None
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu")
        self._prefix, self._nbest = prefix, nbest

    def candidates(self, sentences: Sequence[str]) -> Iterator[str]:
        """JSON lines in the sentences' order. `score` is the natural-log probability per token."""
        by_length = sorted(range(len(sentences)), key=lambda number: -len(sentences[number]))
        size = max(1, _HYPOTHESES_PER_BATCH // self._nbest)
        found: dict[int, list[tuple[str, float]]] = {}
        for start in tqdm(range(0, len(sentences), size), unit="batch", disable=None):
            numbers = by_length[start : start + size]
            hypotheses = self._translate([sentences[number] for number in numbers])
            for row, number in enumerate(numbers):
                found[number] = hypotheses[row * self._nbest : (row + 1) * self._nbest]
        for number in range(len(sentences)):
            for text, score in found[number]:
                yield json.dumps({"id": number, "text": text, "score": score}, ensure_ascii=False)

    def _translate(self, sentences: list[str]) -> list[tuple[str, float]]:
        inputs = self._tokenizer(
            [self._prefix + sentence for sentence in sentences],
            return_tensors="pt",
            padding=True,
            truncation=True,
            max_length=_MAX_TOKENS,
        ).to(self._model.device)
        if cut := int((inputs["attention_mask"].sum(dim=1) == _MAX_TOKENS).sum()):
            warn(f"{cut} sentence(s) were cut to {_MAX_TOKENS} tokens for translation.")
        output = self._model.generate(
            **inputs,
            num_beams=self._nbest,
            num_return_sequences=self._nbest,
            do_sample=False,
            max_new_tokens=2 * inputs["input_ids"].shape[1],
            return_dict_in_generate=True,
            output_scores=self._nbest > 1,
        )
        texts = self._tokenizer.batch_decode(output.sequences, skip_special_tokens=True)
        scores = output.sequences_scores.tolist() if self._nbest > 1 else [0.0] * len(texts)
        return list(zip(texts, scores, strict=True))
