"""Time a short training on two cores beside one busy process: two threads over one.

Threads wait passively, as in a recipe. Times are fairseq's own, by the clock, without start-up.
Linux only.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from _clir_commands import ROOT, run

ONE, TWO = (dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), count) for count in "12")
SETTINGS = {
    "one thread": ONE,
    "two threads": TWO,
    "two threads, spinning": TWO | {"GOMP_SPINCOUNT": "300000"},  # OpenMP's own default
}
TRAINING = """--user-dir mlcl_plugins --task contrastive_dialog --arch rc_ki_lstm_small --cpu
    --criterion token_calibrated_nll --keyword-weight 0 --optimizer adam --lr 0.002 --batch-size 64
    --num-workers 0 --disable-validation --no-save"""


def prepare(work: Path) -> Path:
    pairs, data = work / "pairs.tsv", work / "data"
    run(sys.executable, ROOT / "preprocess/chitchat.py", "--max-pairs", 3000, "--out", pairs)
    run("mlcl", "dialog", "prepare", pairs, "--out", data)
    splits = ("--trainpref", data / "train", "--validpref", data / "valid", "--destdir", data)
    run("fairseq-preprocess", "-s", "query", "-t", "response", "--joined-dictionary", *splits)
    return data


def training_seconds(data: Path, variables: dict[str, str], updates: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        length = ["--max-update", updates, "--save-dir", f"{folder}/model"]
        setting = [f"{name}={value}" for name, value in variables.items()]
        training = ["fairseq-train", data, *TRAINING.split(), *length]
        log = run("env", "OMP_WAIT_POLICY=PASSIVE", *setting, *training).output
    return float(re.findall(r"done training in ([\d.]+) seconds", log)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=10)
    updates = parser.parse_args().updates
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as work:
        data = prepare(Path(work))
        busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
        try:
            times = {}
            for name, variables in SETTINGS.items():
                times[name] = training_seconds(data, variables, updates)
                ratio, load = times[name] / times["one thread"], os.getloadavg()[0]
                print(f"{name:24}{times[name]:7.1f} s{ratio:7.2f}  (load {load:.1f})", flush=True)
        finally:
            busy.kill()


if __name__ == "__main__":
    main()
