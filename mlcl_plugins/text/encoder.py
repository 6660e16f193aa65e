"""A pretrained sentence encoder, which is an optional extra."""

from collections.abc import Sequence

import numpy as np

from mlcl_plugins.text.pretrained import Pretrained, import_extra


class SentenceEncoder:
    """It runs on a GPU if there is one. `precision` is `fp32`, `bf16` or `auto`."""

    def __init__(self, name: str, *, revision: str | None = None, precision: str = "fp32") -> None:
        import_extra("torch", name)
        from mlcl_plugins.text.devices import best_device, dtype_for

        base = Pretrained(name, revision)
        self.model = base.sentence_transformer(dtype_for(precision)).to(best_device())
        self._is_told_roles = "e5-" in name.lower()  # E5 is trained so

    def __call__(self, texts: Sequence[str], role: str = "query") -> np.ndarray:
        """(texts, dim) unit vectors of each "query" or "passage". A repeat is encoded once."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        prompted = [f"{role}: {text}" if self._is_told_roles else text for text in places]
        vectors = self.model.encode(
            prompted, batch_size=64, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors)[[places[text] for text in texts]]
