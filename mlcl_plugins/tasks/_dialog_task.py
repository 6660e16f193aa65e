"""What the two dialogue tasks share: the data folder, and a checkpoint that works without it."""

import functools
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Optional

from fairseq.dataclass import FairseqDataclass
from fairseq.tasks import FairseqTask

from mlcl_plugins.tasks._dialog_folder import DialogFolder
from mlcl_plugins.text._errors import InputError
from mlcl_plugins.text._tokenizer import Tokenizer
from mlcl_plugins.text._writing import require_known_version

_FORMAT_VERSION = 1


@dataclass
class DialogDataConfig(FairseqDataclass):
    data: Optional[str] = field(default=None, metadata={"help": "folder from fairseq-preprocess"})
    source_lang: Optional[str] = field(
        default=None, metadata={"help": "the queries' language name", "argparse_alias": "-s"}
    )
    target_lang: Optional[str] = field(
        default=None, metadata={"help": "the responses' language name", "argparse_alias": "-t"}
    )


class DialogTask(FairseqTask):
    """`self.stored` is fairseq's task state: plain values, saved in every checkpoint."""

    name: ClassVar[str]

    def __init__(self, cfg: DialogDataConfig) -> None:
        super().__init__(cfg)
        self.stored: dict[str, Any] = self.state.state_dict
        self.stored.update(task=self.name, format_version=_FORMAT_VERSION)
        if cfg.data and any(Path(cfg.data).glob("dict.*.txt")):
            self._store_vocabulary()

    @functools.cached_property
    def folder(self) -> DialogFolder:
        return DialogFolder(self.cfg.data, self.cfg.source_lang, self.cfg.target_lang)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(**self.stored["tokenizer"])

    def symbols(self, side: str) -> list[str]:
        """The vocabulary of the `query` or the `response` side."""
        if "tokenizer" not in self.stored:
            self._store_vocabulary()
        return self.stored[f"{side}_symbols"]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not state_dict:  # trained by one of fairseq's own tasks, on the same dictionaries
            return
        if state_dict.get("task") != self.name:
            raise InputError(
                f"--path is not a checkpoint of --task {self.name}. Give one that it trained."
            )
        require_known_version("--path", state_dict["format_version"], newest=_FORMAT_VERSION)
        for key in ("query_symbols", "response_symbols"):
            if self.stored.get(key, state_dict[key]) != state_dict[key]:
                raise InputError(
                    f"the dictionary in {self.cfg.data} differs from the checkpoint's. Give the "
                    "folder that it was trained on, or binarise with its --srcdict and --tgtdict."
                )
        self.stored.update(state_dict)

    def has_sharded_data(self, split: str) -> bool:
        return False

    def _store_vocabulary(self) -> None:
        self.stored.update(
            query_symbols=self.folder.query_symbols,
            response_symbols=self.folder.response_symbols,
            tokenizer=asdict(self.folder.tokenizer),
        )
