"""A pretrained sentence encoder, which is an optional extra."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlcl_plugins.text.pretrained import Pretrained, imported

_PASSAGE_TOKENS = 256  # at the most: a longer passage is slow, and its vector is vague


class SentenceEncoder:
    """It runs on a GPU if there is one. `precision` is `fp32`, `bf16` or `auto`."""

    def __init__(self, name: str, *, revision: str | None = None, precision: str = "fp32") -> None:
        imported("torch")  # only now: a bundle is served without it
        from mlcl_plugins.text.devices import best_device, dtype_for

        base = Pretrained(name, revision)
        self.model = base.sentence_transformer(dtype_for(precision)).to(best_device())
        if not any(self.model.prompts.values()) and self._is_e5(name):
            self.model.prompts = {"query": "query: ", "document": "passage: "}
            self.model.default_prompt_name = "query"  # as its makers advise for similarity
        elif not self.model.prompts.get("document"):  # the library's blank one would hide these
            shipped = self.model.prompts
            shipped["document"] = shipped.get("passage") or shipped.get("corpus") or ""

    def __call__(self, texts: Sequence[str], role: str | None = None) -> np.ndarray:
        """(texts, dim) unit vectors. A repeat is encoded once.

        For retrieval, `role` is "query" or "passage", and adds the model's prompt for that side.
        Texts that are compared with their own kind have none.
        """
        encode = {
            None: self.model.encode,
            "query": self.model.encode_query,
            "passage": self.model.encode_document,
        }[role]
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        size = 16 if self.model.device.type == "cpu" else 64  # padding is dear on a CPU
        vectors = encode(
            list(places), batch_size=size, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors)[[places[text] for text in texts]]

    def passage_length(self, text: str) -> int:
        """How many characters from the text's start fit in one passage."""
        prompt = self.model.prompts["document"]
        limit = min(self.model.max_seq_length or _PASSAGE_TOKENS, _PASSAGE_TOKENS)
        if not getattr(self.model.tokenizer, "is_fast", False):  # it tells no token's place
            return min(len(text), limit)
        read = self.model.tokenizer(
            prompt + text, truncation=True, max_length=limit + 1, return_offsets_mapping=True
        )
        if len(read["input_ids"]) <= limit:
            return len(text)
        first_unread = max(start for start, _ in read["offset_mapping"])
        return first_unread - len(prompt)

    def _is_e5(self, name: str) -> bool:
        """The E5 models need prompts, but give them only in their model card."""
        if card := self.model._model_card_text:
            return '"query: "' in card and '"passage: "' in card
        return "e5" in re.split(r"[\W_]", Path(name).name.lower())
