"""Where pretrained models come from, and the one message when they do not."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.guest import as_guest

# The ready calibrator's heads fit these weights and no others.
_REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}


@contextmanager
def loading(
    name: str, revision: str | None = None, *, needs: str = "sentence_transformers"
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the source and the options with which to load `name`, a hub name or a folder.

    A folder in $MLCL_MODELS that has the name's last part stands in for the hub. `needs` is the
    library that will load it.
    """
    try:
        with as_guest():
            import_module(needs)
    except ImportError:
        raise InputError(
            f"{name} needs an optional extra. Install it with `pip install '.[pretrained]'`."
        ) from None
    from transformers.utils import logging

    logging.disable_progress_bar()
    copy = Path(os.environ.get("MLCL_MODELS", ""), Path(name).name)
    try:
        if os.environ.get("MLCL_MODELS") and copy.is_dir():
            yield str(copy), {}
        else:
            yield name, {"revision": revision or _REVISIONS.get(name)}
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name} did not load ({cause}). Give a model's name or folder. Without the network, "
            f"copy the model to DIR/{copy.name} and set MLCL_MODELS=DIR."
        ) from None
