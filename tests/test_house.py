"""The package's own rules: what loads when."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python(code, cwd):
    done = subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def test_the_hook_loads_nothing_at_start_up(tmp_path):
    names = "'_mlcl_hook', 'torch', 'fairseq', 'mlcl_plugins'"
    code = f"import sys; print([name for name in ({names}) if name in sys.modules])"
    assert python(code, tmp_path) == "['_mlcl_hook']"


def test_commands_without_a_model_load_neither_torch_nor_fairseq(tmp_path):
    (tmp_path / "t").write_text("a\tb\nc\td\ne\tf\n")
    code = """
import sys, mlcl_plugins.api
from mlcl_plugins.cli import main
for line in ("--help", "dialog prepare t --out d", "dialog evaluate t --reference t"):
    main(line.split(), standalone_mode=False)
print({"torch", "fairseq"} & set(sys.modules))
"""
    assert python(code, tmp_path) == "set()"


def test_the_hook_leaves_other_dataclasses_alone_and_plugins_register_once(tmp_path):
    code = f"""
import argparse, dataclasses, fairseq, mlcl_plugins.tasks.contrastive_dialog
for folder in ("mlcl_plugins", {str(ROOT / "mlcl_plugins")!r}):
    fairseq.utils.import_user_module(argparse.Namespace(user_dir=folder))
@dataclasses.dataclass
class Mine: pass
print(Mine.__hash__, "token_calibrated_nll" in fairseq.criterions.CRITERION_REGISTRY)
"""
    assert python(code, tmp_path) == "None True"


def test_every_public_name_loads_and_is_documented():
    from mlcl_plugins import api

    manual = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    for name in api.__all__:
        assert getattr(api, name).__name__ == name
        assert f"`{name}" in manual
