"""A pretrained sentence encoder, which is an optional extra."""

from collections.abc import Sequence

import numpy as np

from mlcl_plugins.files.errors import InputError


class SentenceEncoder:
    def __init__(self, name: str) -> None:
        try:
            from sentence_transformers import SentenceTransformer
            from transformers.utils import logging
        except ImportError:
            raise InputError(
                f"{name} needs an optional extra. Install it with `pip install '.[pretrained]'`."
            ) from None
        logging.disable_progress_bar()
        try:
            self._model = SentenceTransformer(name)
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{name} did not load ({cause}). Give a model's name or folder."
            ) from None
        self._prompt = "query: " if "e5-" in name.lower() else ""  # E5 is trained with it

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, dim) unit vectors. A text that repeats is encoded once."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        prompted = [self._prompt + text for text in places]
        vectors = self._model.encode(
            prompted, batch_size=64, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors)[[places[text] for text in texts]]
