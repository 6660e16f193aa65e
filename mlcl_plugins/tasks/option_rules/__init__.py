"""The options of fairseq that do not work with our tasks, and why. All others do.

An option is REFUSED if the run would fail, or would not give what the option asks for. It is
IDLE, and gets a warning, if the result is right without it. The first rule that fits decides.
"""

from mlcl_plugins.tasks.option_rules.idle import IDLE
from mlcl_plugins.tasks.option_rules.refused import REFUSED
from mlcl_plugins.tasks.option_rules.rule import COMMANDS, GENERATE, TASKS, TRAIN, needs_legacy_ddp

__all__ = ["COMMANDS", "GENERATE", "IDLE", "REFUSED", "TASKS", "TRAIN", "needs_legacy_ddp"]
