"""Open checkpoints safely, and say clearly when one is of the wrong kind."""

import pickle
from argparse import Namespace
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.writing import require_known_version

FORMAT_VERSION = 2  # of a checkpoint's `task_state`


def allowing_plain_values() -> AbstractContextManager[None]:
    """Let `weights_only` pass fairseq's Namespace, and the NumPy numbers of its --eval-bleu."""
    make_scalar, make_array = np.int64().__reduce__()[0], np.zeros(0).__reduce__()[0]
    wanted: list[Any] = [Namespace, np.ndarray, np.dtype]
    wanted += [type(np.dtype(kind)) for kind in ("int32", "int64", "float32", "float64")]
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # NumPy 1 and 2
        wanted += [(make_scalar, f"{module}.scalar"), (make_array, f"{module}._reconstruct")]
    # Leaving the context withdraws what it named, so it must not name what was allowed before.
    allowed = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([each for each in wanted if each not in allowed])


def load_plain_values(path: PathLike) -> dict[str, Any]:
    """Tensors and plain values. Anything else is refused, and never run."""
    with allowing_plain_values():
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
