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
