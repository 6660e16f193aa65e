"""The one message for a library that the base install leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from mlcl_plugins.files.errors import InputError

_MODULES_OF_EXTRA = {
    "train": ("torch", "fairseq", "fairseq_cli", "sklearn"),
    "pretrained": ("transformers", "sentence_transformers", "peft"),
    "serve": ("fastapi", "uvicorn", "opensearchpy"),
}


@contextmanager
def naming_missing_extras() -> Iterator[None]:
    """Turn a failed import of an extra's library into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        for extra, modules in _MODULES_OF_EXTRA.items():
            if error.name in modules:
                raise _missing(error.name, extra) from None
        raise


def require_extra(extra: str) -> None:
    """Stop before a long job whose later steps need the extra. This imports nothing."""
    for module in _MODULES_OF_EXTRA[extra]:
        if not find_spec(module):
            raise _missing(module, extra)


def _missing(module: str, extra: str) -> InputError:
    return InputError(
        f"this needs {module}, which is not installed. Install mlcl's `{extra}` extra: "
        f"in a clone, `pip install 'pip<24.1' && pip install '.[{extra}]'`."
    )
