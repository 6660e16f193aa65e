"""The one way to load a pretrained model: a language model, a sentence encoder or a translator.

The libraries are an optional extra, and slow to import, so each is imported where it is used.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.extras import naming_missing_extras
from mlcl_plugins.files.guest import as_guest

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerFast

# The ready calibrator's heads fit these weights and no others.
_REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
# On a GPU, transformers would otherwise download kernels from the hub and run them.
_NO_HUB_CODE = {"use_kernels": False}


class Pretrained(NamedTuple):
    """A folder in $MLCL_MODELS that has the name's last part stands in for the hub."""

    name: str  # on the hub, or a folder
    revision: str | None = None  # the hub's commit

    @classmethod
    def find(cls, name: str) -> "Pretrained":
        """The model as it is today, in the form in which a checkpoint names it."""
        if Path(name).is_dir():
            return cls(str(Path(name).resolve()))
        if _local_copy(name):
            return cls(name)
        with cls(name)._loading("huggingface_hub") as (hub, _, options):
            config = hub.hf_hub_download(name, "config.json", revision=options["revision"])
        return cls(name, Path(config).parent.name)

    def config(self) -> "PretrainedConfig":
        with self._loading("transformers") as (library, source, options):
            return library.AutoConfig.from_pretrained(source, **options)

    def tokenizer(self) -> "PreTrainedTokenizerFast":
        with self._loading("transformers") as (library, source, options):
            return library.AutoTokenizer.from_pretrained(source, **options)

    def model(self, kind: str, dtype: "torch.dtype", **settings: object) -> "PreTrainedModel":
        """On the CPU, in eval mode. `kind` names a class of transformers, such as `AutoModel`."""
        with self._loading("transformers") as (library, source, options):
            load = getattr(library, kind).from_pretrained
            return load(source, dtype=dtype, **_NO_HUB_CODE, **settings, **options)

    def sentence_transformer(self, dtype: "torch.dtype") -> "SentenceTransformer":
        """On the CPU."""
        with self._loading("sentence_transformers") as (library, source, options):
            settings = {"dtype": dtype, **_NO_HUB_CODE}
            return library.SentenceTransformer(
                source, device="cpu", model_kwargs=settings, **options
            )

    @contextmanager
    def _loading(self, library: str) -> Iterator[tuple[Any, str, dict[str, Any]]]:
        """Yield the library, with the source and the options to give it."""
        module, copy = imported(library), _local_copy(self.name)
        imported("transformers").logging.disable_progress_bar()
        revision = None if copy else self.revision or _REVISIONS.get(self.name)
        try:
            yield module, copy or self.name, {"revision": revision, "trust_remote_code": False}
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{self.name} did not load ({cause}). Give a model's name or folder. Without the "
                f"network, copy the model to DIR/{Path(self.name).name} and set MLCL_MODELS=DIR."
            ) from None


def imported(library: str) -> Any:
    with naming_missing_extras(), as_guest():
        return import_module(library)


def layers_of(model: "PreTrainedModel") -> "torch.nn.ModuleList":
    """Each family of models keeps its layers under another name."""
    from torch import nn

    lists = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    return next(found for found in lists if len(found) == model.config.num_hidden_layers)


def _local_copy(name: str) -> str | None:
    copies = os.environ.get("MLCL_MODELS")
    if not copies or Path(name).is_dir():
        return None
    copy = Path(copies, Path(name).name)
    return str(copy) if copy.is_dir() else None
