"""What a rule is, and the conditions that refusals and warnings share."""

from collections.abc import Callable
from dataclasses import fields
from typing import NamedTuple

from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.tasks.invocation import Invocation

TRAIN, VALIDATE, GENERATE, INTERACTIVE = "train", "validate", "generate", "interactive"
COMMANDS = (TRAIN, VALIDATE, GENERATE, INTERACTIVE)
DECODING = (GENERATE, INTERACTIVE)
DIALOG, CALIBRATION, CLIR = "contrastive_dialog", "rank_calibration", "clir_tuning"
TASKS = (DIALOG, CALIBRATION, CLIR)
RERANKING = "mmi_path mmi_weight mmi_length_bonus rerank_path rerank_weight"

Condition = Callable[[Invocation], object]


class Rule(NamedTuple):
    options: str  # separated by blanks
    reason: str
    commands: tuple[str, ...] = COMMANDS
    tasks: tuple[str, ...] = TASKS
    when: Condition = lambda run: True

    def offenders(self, run: Invocation) -> list[str]:
        if run.command not in self.commands or run["task"] not in self.tasks:
            return []
        given = [option for option in self.options.split() if option in run.given]
        return given if given and self.when(run) else []


def options_of(*groups: type, but: str = "") -> str:
    names = (field.name for group in groups for field in fields(group))
    return " ".join(name for name in names if name not in ("_name", *but.split()))


def without(switch: str, options: str, commands: tuple[str, ...] = COMMANDS) -> Rule:
    reason = f"it needs --{switch.replace('_', '-')}"
    return Rule(options, reason, commands, when=lambda run: not run[switch])


def without_backend(backend: str, options: str) -> Rule:
    reason = f"it needs --ddp-backend {backend}"
    return Rule(options, reason, when=lambda run: run["ddp_backend"] != backend)


def needs_legacy_ddp(run: Invocation) -> bool:
    """fairseq sets torch's DDP up for GPUs only, and not for a model that leaves some unused."""
    return run["ddp_backend"] in ("pytorch_ddp", "c10d") and (run.on_cpu or run["task"] == CLIR)


def saved_eval_bleu(run: Invocation) -> bool | None:
    """None for a checkpoint from before the option."""
    return read_checkpoint(run["path"], task=DIALOG, foreign=True)["cfg"]["task"].get("eval_bleu")
