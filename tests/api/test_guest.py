import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]


def run(*command):
    # Other tests have imported the libraries that set these.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("KMP_", "TORCH"))}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("host", ["--bare", "--has-libraries"])
def test_the_interface_changes_nothing_in_its_callers_process(tmp_path, host):
    folders = [tmp_path / "dialog", tmp_path / "clir"]
    for folder in folders:
        shutil.unpack_archive(TESTS / "workflows" / folder.name / "version-1.zip", folder)
    done = run(sys.executable, TESTS / "api" / "host.py", *folders, host)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {}
    assert "fairseq" not in done.stderr


def test_fairseqs_own_commands_give_one_message_for_bad_input(tmp_path):
    command = [Path(sys.executable).with_name("fairseq-train"), tmp_path, "--save-dir", tmp_path]
    options = "--user-dir mlcl_plugins --task contrastive_dialog --arch rc_ki_lstm --batch-size 1"
    done = run(*command, *options.split(), "--optimizer", "adam", "--cpu")
    assert done.returncode == 1
    assert done.stderr.count("error:") == 1 and "Traceback" not in done.stderr
    assert "holds no binarised pairs" in done.stderr
