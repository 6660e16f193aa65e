"""Open checkpoints safely, and say clearly when one is of the wrong kind."""

import pickle
from argparse import Namespace
from typing import Any

import torch

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import require_known_version

FORMAT_VERSION = 2  # of a checkpoint's `task_state`


def load_plain_values(path: PathLike) -> dict[str, Any]:
    """Tensors, plain values and fairseq's Namespace. Anything else is refused, and never run."""
    # Leaving the context withdraws what it named, so it must not name what was allowed before.
    missing = [] if Namespace in torch.serialization.get_safe_globals() else [Namespace]
    with torch.serialization.safe_globals(list(missing)):
        return torch.load(path, map_location="cpu", weights_only=True)


def read_checkpoint(path: PathLike, *, task: str, foreign: bool = False) -> dict[str, Any]:
    """The content of a checkpoint that `task` trained, read without running any of its code.

    With `foreign`, one from fairseq's own tasks, which store no state, passes too.
    """
    remedy = f"Give a checkpoint from `fairseq-train --task {task}`."
    try:
        state = load_plain_values(path)
        found = state["cfg"]["task"]["_name"]
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}. {remedy}") from None
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError):
        raise InputError(
            f"{path} is not a whole fairseq checkpoint of tensors and plain values. {remedy}"
        ) from None
    if foreign and not state.get("task_state"):
        return state
    if found != task:
        raise InputError(f"{path} was trained with --task {found}. {remedy}")
    version = (state.get("task_state") or {}).get("format_version")
    require_known_version(path, version, newest=FORMAT_VERSION)
    return state
