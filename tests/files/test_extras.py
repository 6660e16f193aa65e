"""The base install has no torch, and says so where a command needs it."""

import shutil
import subprocess
import sys

import pytest
from commands import ROOT

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.extras import naming_missing_extras, require_extra

WITHOUT_TRAINING = """
import sys
sys.modules.update(dict.fromkeys(["torch", "fairseq", "sklearn", "transformers"]))
from mlcl_plugins.cli import main
main()
"""


def base_install(*arguments):
    command = [sys.executable, "-c", WITHOUT_TRAINING, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_bundle_is_searched_without_torch(tmp_path):
    shutil.unpack_archive(next(ROOT.glob("tests/**/bundle-1.zip")), tmp_path)
    done = base_install("clir", "search", tmp_path / "mixed", "--query", "Zange")
    assert done.returncode == 0, done.stderr
    assert "pliers" in done.stdout


def test_a_command_that_needs_torch_names_the_extra(tmp_path):
    (tmp_path / "model.pt").touch()
    done = base_install("dialog", "chat", tmp_path / "model.pt")
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert "pip install '.[train]'" in message


def test_an_extra_can_be_required_before_its_import(monkeypatch):
    require_extra("serve")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(InputError, match=r"needs uvicorn.*\[serve\]"):
        require_extra("serve")


def test_any_other_missing_module_is_a_fault_of_ours():
    with pytest.raises(ModuleNotFoundError), naming_missing_extras():
        import no_such_module  # noqa: F401
