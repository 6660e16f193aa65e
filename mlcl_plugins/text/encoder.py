"""A pretrained sentence encoder, which is an optional extra."""

from collections.abc import Sequence

import numpy as np

from mlcl_plugins.text.hub import loading


class SentenceEncoder:
    def __init__(self, name: str, *, device: str | None = None) -> None:
        with loading(name) as (source, options):
            from sentence_transformers import SentenceTransformer

            self.model = SentenceTransformer(source, device=device, **options)
        self._is_told_roles = "e5-" in name.lower()  # E5 is trained so

    def __call__(self, texts: Sequence[str], role: str = "query") -> np.ndarray:
        """(texts, dim) unit vectors of each "query" or "passage". A repeat is encoded once."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        prompted = [f"{role}: {text}" if self._is_told_roles else text for text in places]
        vectors = self.model.encode(
            prompted, batch_size=64, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors)[[places[text] for text in texts]]
