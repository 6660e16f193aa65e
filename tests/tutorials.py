"""Follow tutorials as a reader does, with the `mlcl` that is on PATH: python tutorials.py PAGE...

Each `bash` block is run, and a `text` block after it shows lines that it must print, in that order.
There, `...` stands for any text. A number with decimals stands for any number, since such figures
differ between machines. Blocks of other kinds are not run.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path


def follow(page, folder, environment=None):
    printed = ""
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M):
        if kind == "bash":
            printed = run(block, folder, environment)
        elif kind == "text":
            assert shows(printed, block), f"{page} promises:\n{block}\nIt printed:\n{printed}"


def run(commands, folder, environment):
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", commands],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, f"{commands}\nfailed, and printed:\n{done.stdout}"
    return done.stdout


def shows(printed, promised):
    unread = iter(printed.splitlines())
    wanted = [pattern(line) for line in promised.splitlines() if line.strip() not in ("", "...")]
    return all(any(own.fullmatch(" ".join(line.split())) for line in unread) for own in wanted)


def pattern(line):
    decimal, number = r"[-+]?\d+\.\d+", r"[-+]?[\d.]+"
    parts = (re.split(decimal, part) for part in " ".join(line.split()).split("..."))
    return re.compile(".*".join(number.join(map(re.escape, part)) for part in parts))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as empty:
            follow(Path(name), empty)
        print(f"{name} works as written.")
