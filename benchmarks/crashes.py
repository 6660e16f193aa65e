"""Kill a recipe in each step, and fail each step's writes as a full disk would.

The run that finally finishes must equal an unbroken one. Takes some minutes, on small data.
"""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _clir_commands import ROOT, environment, run

SAMPLE = ROOT / "examples" / "clir"
TRANSLATION = ["--parallel", f"{SAMPLE}/parallel.de", f"{SAMPLE}/parallel.en", "--query-lang", "de"]
SHORT = ["--preset", "tiny", "--warm-epochs", "3", "--epochs", "2", "--reverse-epochs", "2"]
SYSTEMS = ["--systems", "cn,shuffled", "--seeds", "1", "--mmi", "plain", "--mmi-queries", "10"]
# Each recipe's options, and the results to compare.
RECIPES = {
    "clir": ([*TRANSLATION, "--loss", "listwise", "--epochs", "3"], ["*.trec"]),
    "clir_translator": (
        [*TRANSLATION, "--epochs", "2", "--nbest", "2"],
        ["candidates/*.candidates"],
    ),
    "dialog": ([*SHORT, "--subset", "100"], ["responses/*.txt", "metrics.json"]),
    "compare": ([*SHORT, *SYSTEMS], ["responses/*.txt", "metrics.json"]),
}


def command(recipe: str, folder: Path) -> list[str]:
    source = SAMPLE / "collection" if recipe.startswith("clir") else folder.with_name("pairs.tsv")
    return [f"{ROOT}/recipes/{recipe}.sh", str(source), str(folder), *RECIPES[recipe][0]]


def results(recipe: str, folder: Path) -> dict[str, list[str]]:
    """Without fairseq's log lines, which hold the time."""
    return {
        path.name: [line for line in path.read_text().splitlines() if " | INFO | " not in line]
        for pattern in RECIPES[recipe][1]
        for path in folder.glob(pattern)
    }


def written(folder: Path) -> set[Path]:
    """The outputs so far, whole or partial."""
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    outputs = (path for path in found if path.name != "commands.sh")
    return {path for path in outputs if not {"logs", ".steps"} & set(path.parts)}


def kill_in(step: str, recipe: str, folder: Path) -> bool:
    """Kill the recipe as soon as the step writes a file. False if the step finished first."""
    with subprocess.Popen(
        command(recipe, folder),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=environment(),
        start_new_session=True,
    ) as process:
        assert process.stderr
        reached = any(line.startswith(f"[{step}]") for line in process.stderr)
        assert reached, f"the recipe stopped before {step}"
        before, done = written(folder), folder / ".steps" / f"{step}.json"
        while not written(folder) - before and not done.exists() and process.poll() is None:
            time.sleep(0.001)
        os.killpg(process.pid, signal.SIGKILL)
    return not done.exists()


def fill_disk(recipe: str, folder: Path, limit: int) -> str:
    """Run with every write past `limit` bytes failing, and return the last message."""
    finished = subprocess.run(
        command(recipe, folder),
        capture_output=True,
        text=True,
        env=environment(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert finished.returncode, "the recipe claimed success though it could not write"
    return finished.stderr.strip().splitlines()[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=list(RECIPES))
    recipe = parser.parse_args().recipe
    with tempfile.TemporaryDirectory() as work:
        unbroken, broken = Path(work, "unbroken"), Path(work, 'it\'s a "broken" run')
        sizes = ("--max-words", 10, "--max-pairs", 400)
        run(sys.executable, ROOT / "preprocess/chitchat.py", *sizes, "--out", f"{work}/pairs.tsv")
        steps = re.findall(r"^\[(\S+)\]$", run(*command(recipe, unbroken)).output, re.MULTILINE)
        for step in steps:
            if kill_in(step, recipe, broken):
                message = fill_disk(recipe, broken, 1000)
                print(f"{step}: killed; then with a full disk: {message}", flush=True)
            else:
                print(f"{step}: finished before the kill", flush=True)
        run(*command(recipe, broken))
        assert results(recipe, broken) == results(recipe, unbroken) != {}
    print("The result equals that of the unbroken run.")


if __name__ == "__main__":
    main()
