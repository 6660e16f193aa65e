"""From what a user writes to the judge that it names."""

import re
from pathlib import Path

from mlcl_plugins.dialog.calibrator.function_judge import FunctionJudge
from mlcl_plugins.dialog.calibrator.judge import Judge, JudgeName
from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT, DEFAULT_PATH
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.guest import as_guest

_CODE = re.compile(r"(.+\.py)(?::(\w*))?")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.pt)")


def names_code(name: JudgeName) -> bool:
    return callable(name) or bool(_CODE.fullmatch(str(name)))


def judge_files(name: JudgeName) -> list[Path]:
    """The file or folder that a judge is read from, if it has one."""
    if callable(name):
        return []
    code = _CODE.fullmatch(str(name))
    path = Path(code[1] if code else name)
    return [path] if path.is_file() or (path / "config.json").is_file() else []


def names_reward_model(name: JudgeName) -> bool:
    if callable(name) or names_code(name):
        return False
    is_local = Path(name).parent.exists()
    return Path(name, "config.json").is_file() or bool(
        _HUB_NAME.fullmatch(str(name)) and not is_local
    )


def text_judge(name: JudgeName) -> Judge | None:
    """None for a CNN's checkpoint, which needs fairseq.

    This runs the code that `name` names, so never give it a name that was read from a file.
    """
    if callable(name):
        return FunctionJudge(name)
    if code := _CODE.fullmatch(str(name)):
        return FunctionJudge.from_file(Path(code[1]), code[2] or "")
    if names_reward_model(name):
        with as_guest():
            from mlcl_plugins.dialog.calibrator.reward_model import RewardModel

        return RewardModel(str(name))
    with as_guest():
        from mlcl_plugins.dialog.calibrator.pretrained.calibrator import load_pretrained

    is_default = str(name) == DEFAULT and not Path(name).is_file()
    return load_pretrained(DEFAULT_PATH if is_default else Path(name))


def require_cnn(name: JudgeName) -> None:
    """Rollouts are scored by the thousand, and as word ids. No code runs to refuse a judge."""
    if names_code(name) or names_reward_model(name) or text_judge(name):
        raise InputError(
            f"{name} is too slow to score rollouts, which only a CNN calibrator can. "
            f"Let it teach the CNN, with `mlcl dialog teach DATA --calibrator {name}`."
        )
