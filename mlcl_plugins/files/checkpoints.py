"""Open checkpoints safely, and say clearly when one is of the wrong kind."""

import importlib
import pickle
from typing import Any

import torch

from mlcl_plugins.text._errors import InputError
from mlcl_plugins.text._reading import PathLike
from mlcl_plugins.text._writing import require_known_version

FORMAT_VERSION = 1  # of a checkpoint's `task_state`


def read_checkpoint(path: PathLike, *, task: str, foreign: bool = False) -> dict[str, Any]:
    """The content of a checkpoint that `task` trained, read without running any of its code.

    With `foreign`, one from fairseq's own tasks, which store no state, passes too.
    """
    # Imported late, since the plugins import this module. fairseq then allows its Namespace.
    importlib.import_module("mlcl_plugins._register")
    remedy = f"Give a checkpoint from `fairseq-train --task {task}`."
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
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
