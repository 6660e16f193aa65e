"""One recipe works in a RUN at a time, and none of its processes outlives it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

# Its step is as awkward as torchrun: a worker has a session of its own, and ignores SIGTERM.
WAITING = """
import os, signal, time
if not os.fork():
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("ready", flush=True)
time.sleep(120)
"""
RECIPE = f"""
import os, subprocess, sys
import mlcl_plugins.workflows.recipes as recipes
from mlcl_plugins.cli import main

def wait(settings, run):
    if os.path.exists("status"):
        sys.exit(int(open("status").read()))
    subprocess.run([sys.executable, "-c", {WAITING!r}], stdout=sys.stderr)

recipes.run_locked = wait
main()
"""
COMMAND = [sys.executable, "-c", RECIPE, "recipe", "clir", "pairs", "run"]


@pytest.fixture
def working(tmp_path, monkeypatch):
    """A recipe in the middle of its step, and all its processes."""
    monkeypatch.chdir(tmp_path)
    Path("pairs").touch()
    with psutil.Popen(
        COMMAND,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # Tests that a shell started in the background would pass on an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as recipe:
        assert "ready\n" in recipe.stderr
        processes = [recipe, *recipe.children(recursive=True)]
        yield recipe, processes
        for process in filter(is_alive, processes):
            process.kill()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def rerun(status):
    Path("status").write_text(str(status))
    return subprocess.run(COMMAND, capture_output=True, text=True)


def test_a_second_recipe_is_refused_and_told_of_the_first(working):
    recipe, processes = working
    second = rerun(0)
    assert second.returncode == 1
    assert second.stderr.startswith(f"error: run is in use by clir.sh (process {recipe.pid} on ")
    assert all(map(is_alive, processes))


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGKILL),
    ],
)
def test_a_killed_recipe_leaves_no_process_and_no_lock(working, send, number):
    recipe, processes = working
    send(recipe.pid, number)
    assert recipe.wait() == -number
    if number == signal.SIGKILL:  # it could not wait for them itself
        recipe.stderr.read()
    assert not any(map(is_alive, processes[2:]))
    assert rerun(3).returncode == 3
