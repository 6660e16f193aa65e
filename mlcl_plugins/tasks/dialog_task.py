"""What the two dialogue tasks share: the data folder, and a checkpoint that works without it."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Optional

from fairseq.criterions import FairseqCriterion
from omegaconf import II, DictConfig

from mlcl_plugins.dialog.data.history import History, with_latest_turns
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.files.checkpoints import FORMAT_VERSION, read_checkpoint
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import require_known_version
from mlcl_plugins.tasks.base import Task, TaskConfig
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.text.tokenizer import Tokenizer


@dataclass
class DialogDataConfig(TaskConfig):
    data: Optional[str] = field(default=None, metadata={"help": "folder from fairseq-preprocess"})
    source_lang: Optional[str] = field(
        default=None, metadata={"help": "the queries' language name", "argparse_alias": "-s"}
    )
    target_lang: Optional[str] = field(
        default=None, metadata={"help": "the responses' language name", "argparse_alias": "-t"}
    )
    save_dir: str = II("checkpoint.save_dir")
    restore_file: str = II("checkpoint.restore_file")
    checkpoint_suffix: str = II("checkpoint.checkpoint_suffix")
    continue_once: Optional[str] = II("checkpoint.continue_once")
    finetune_from_model: Optional[str] = II("checkpoint.finetune_from_model")
    reset_optimizer: bool = II("checkpoint.reset_optimizer")


class _Resumed(NamedTuple):
    checkpoint: Path
    criterion: str  # its class's name


class DialogTask(Task):
    """`self.stored` is fairseq's task state: plain values, saved in every checkpoint."""

    name: ClassVar[str]

    def __init__(self, cfg: DialogDataConfig) -> None:
        super().__init__(cfg)
        self.stored: dict[str, Any] = self.state.state_dict
        self._resumed: _Resumed | None = None
        self.stored.update(task=self.name, format_version=FORMAT_VERSION)
        if cfg.data and any(Path(cfg.data).glob("dict.*.txt")):
            self._store_vocabulary()

    @functools.cached_property
    def folder(self) -> DialogFolder:
        return DialogFolder(self.cfg.data, self.cfg.source_lang, self.cfg.target_lang)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_settings(self.stored["tokenizer"])

    @property
    def history(self) -> History:
        """What the model reads of the earlier turns: what its training data held."""
        return History(**self.stored.get("history", {}))

    def within_history(self, sources: Ragged) -> Ragged:
        """The folder's queries, less the earlier turns that the model does not read."""
        turns = self.history.turns
        return with_latest_turns(sources, turns) if turns < self.folder.history.turns else sources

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
        require_known_version("--path", state_dict["format_version"], newest=FORMAT_VERSION)
        self._require_same_data(state_dict, "the checkpoint")
        self.stored.pop("history", None)
        self.stored.update(state_dict)

    def starting_state(self) -> dict[str, Any]:
        """The state of the checkpoint that training starts from, which fairseq never compares."""
        path = self._checkpoint_to_resume()
        resuming = path.is_file()
        if not resuming:
            if not self.cfg.finetune_from_model:
                return {}
            path = Path(self.cfg.finetune_from_model)
        checkpoint = read_checkpoint(path, task=self.name, foreign=True)
        if resuming and not self.cfg.reset_optimizer:
            self._resumed = _Resumed(path, checkpoint["optimizer_history"][-1]["criterion_name"])
        state = checkpoint.get("task_state") or {}
        if state:
            self._require_same_data(state, str(path))
        if state.get("reverse", self.stored.get("reverse")) != self.stored.get("reverse"):
            raise InputError(f"{path} models the other direction. Add or drop --reverse.")
        return state

    def _checkpoint_to_resume(self) -> Path:
        """Where fairseq will look for it."""
        path = Path(self.cfg.restore_file.replace(".pt", f"{self.cfg.checkpoint_suffix}.pt"))
        if self.cfg.restore_file != "checkpoint_last.pt":
            return path
        last = self.cfg.save_dir / path
        first_launch = not last.is_file()
        return Path(self.cfg.continue_once) if first_launch and self.cfg.continue_once else last

    def build_criterion(self, cfg: DictConfig) -> FairseqCriterion:
        criterion = super().build_criterion(cfg)
        if self._resumed and self._resumed.criterion != type(criterion).__name__:
            raise InputError(
                f"{self._resumed.checkpoint} had another criterion, so it cannot be resumed. "
                "Start from its weights with --finetune-from-model, in a new --save-dir."
            )
        return criterion

    def _require_same_data(self, state: dict[str, Any], name: str) -> None:
        languages = state.get("languages", [])
        if self.stored.get("languages") == languages[::-1]:
            raise InputError(
                f"{name} goes from {languages[0]} to {languages[1]}. Say so with -s and -t."
            )
        for key in ("query_symbols", "response_symbols"):
            if key in state and self.stored.get(key, state[key]) != state[key]:
                raise InputError(
                    f"the dictionary in {self.cfg.data} differs from that of {name}. Give the "
                    "folder that it was trained on, or binarise with its --srcdict and --tgtdict."
                )

    def _store_vocabulary(self) -> None:
        self.stored.update(
            languages=list(self.folder.languages),
            query_symbols=self.folder.query_symbols,
            response_symbols=self.folder.response_symbols,
            tokenizer=self.folder.tokenizer.settings(),
        )
        if self.folder.history.turns:
            self.stored["history"] = self.folder.history._asdict()
