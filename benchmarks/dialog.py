"""The dialogue ratios, on the small preset. Real pairs are used where MLCL_SHARED is set."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from dialog_rollouts import measure_rollouts, median_seconds

from mlcl_plugins.api import Responder, evaluate_responses
from mlcl_plugins.dialog import LSTM_LOSS
from mlcl_plugins.files.errors import note
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.writing import write_lines

ROOT = Path(__file__).parents[1]
REPEATS = 3
# The allocator is set as in the recipes, for every side alike.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}
TRAINING_PAIRS, EPOCHS = 6000, 5
RECIPE_ROLLOUTS = ("--subset", 3000, "--rollouts", 2)
RECIPE_LOSS = tuple(LSTM_LOSS.split())
SIDES = ("-s", "query", "-t", "response", "--joined-dictionary")
TRAIN: tuple[Any, ...] = (
    "--user-dir",
    "mlcl_plugins",
    "--optimizer",
    "adam",
    "--batch-size",
    64,
    "--num-workers",
    0,
)
TRAIN += ("--no-epoch-checkpoints", "--disable-validation")
GENERATOR = (
    "--task",
    "contrastive_dialog",
    "--criterion",
    "token_calibrated_nll",
    "--sentence-avg",
)


class Finished(NamedTuple):
    seconds: float
    peak_gib: float


def run(*command: Any) -> Finished:
    """Run on one thread, and take the CPU time."""
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | ONE_THREAD,
    )
    printed = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed:\n{printed[-2000:]}")
    return Finished(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)


def train_small(work: Path, name: str, *options: Any) -> Finished:
    small = ("--arch", "rc_ki_lstm_small", "--clip-norm", 25, "--keyword-weight", 0)
    return run(
        "fairseq-train",
        work / "data",
        *TRAIN,
        *GENERATOR,
        *small,
        "--save-dir",
        work / name,
        *options,
    )


def splits_of(data: Path) -> tuple[Any, ...]:
    return "--trainpref", data / "train", "--validpref", data / "valid", "--destdir", data


def last(folder: Path) -> Path:
    return folder / "checkpoint_last.pt"


def convert_pairs(table: Path, *options: Any) -> str:
    """Write real pairs, and return their corpus's name."""
    shared = os.environ.get("MLCL_SHARED")
    corpus = "self_dialogue" if shared else "chitchat"
    source = ("--source", Path(shared, "data", "self-dialogue")) if shared else ()
    run(sys.executable, ROOT / "preprocess" / f"{corpus}.py", *source, *options, "--out", table)
    return corpus


def set_up(work: Path) -> str:
    """Data, a calibrator, a warm start and a reverse model. Returns the corpus's name."""
    table, data = work / "pairs.tsv", work / "data"
    corpus = convert_pairs(table, "--max-words", 30, "--max-pairs", 40_000)
    # The vocabulary and the calibrator come from all 40,000 pairs, the generators from a part.
    whole = work / "whole"
    run("mlcl", "dialog", "prepare", table, "--out", whole, "--max-length", 30)
    run(
        "fairseq-preprocess",
        *SIDES,
        "--nwordssrc",
        8000,
        *splits_of(whole),
    )
    write_lines(table, read_lines(table)[: TRAINING_PAIRS * 6 // 5])
    run("mlcl", "dialog", "prepare", table, "--out", data, "--max-length", 30, "--test-size", 1)
    dictionary = ("--srcdict", whole / "dict.query.txt")
    run("fairseq-preprocess", *SIDES, *dictionary, *splits_of(data))
    calibrator: tuple[Any, ...] = (
        "--task",
        "rank_calibration",
        "--arch",
        "rank_calibrator",
        "--filters",
        50,
    )
    calibrator += ("--criterion", "multi_level_contrastive", "--lr", 0.002)
    run(
        "fairseq-train",
        whole,
        *TRAIN,
        *calibrator,
        "--max-epoch",
        1,
        "--save-dir",
        work / "calibrator",
    )
    train_small(work, "warm", "--lr", 0.002, "--max-epoch", 3)
    train_small(
        work, "reverse", "--lr", 0.002, "--max-update", 20, "--reverse", "--num-keywords", 0
    )
    return corpus


def training_overhead(work: Path) -> dict[str, Any]:
    """Whole commands are timed, start-up included."""
    data = work / "data"
    weigh = (
        "mlcl",
        "dialog",
        "weigh",
        last(work / "warm"),
        last(work / "calibrator"),
        data,
        "--out",
    )
    cheap = statistics.median(
        run(*weigh, work / "cheap", *RECIPE_ROLLOUTS).seconds for _ in range(REPEATS)
    )
    full = run(*weigh, work / "full", "--rollouts", 4).seconds
    updates = EPOCHS * -(-len(read_lines(data / "train.query")) // 64)
    schedule = ("--finetune-from-model", last(work / "warm"), "--lr", 0.001, "--max-epoch", EPOCHS)
    annealed = ("--lr-scheduler", "polynomial_decay", "--total-num-update", updates)
    queries, references = (read_lines(data / f"valid.raw.{side}") for side in ("query", "response"))

    seconds, dist2 = {}, {}
    for name in ("plain", "cheap", "full"):
        loss = () if name == "plain" else ("--weights-path", work / name, *RECIPE_LOSS)
        seconds[name] = train_small(work, f"tuned-{name}", *schedule, *annealed, *loss).seconds
        responses = Responder(last(work / f"tuned-{name}"), beam=1).respond(queries)
        dist2[name] = evaluate_responses(responses, references)["dist2"]
    gain = dist2["full"] - dist2["plain"]
    kept = (dist2["cheap"] - dist2["plain"]) / gain if gain > 0 else None
    return {
        "ratio": (cheap + seconds["cheap"]) / seconds["plain"],
        "target": 2,
        "higher_is_better": False,
        "counts": kept is not None and kept >= 0.9,
        "dist2_gain_kept": kept,
        "dist2": dist2,
        "training_seconds": seconds,
        "weigh_seconds": {"cheap": cheap, "full": full},
        "pairs": len(read_lines(data / "train.query")),
    }


def mmi_overhead(work: Path, model: Path) -> dict[str, Any]:
    queries = read_lines(work / "data" / "valid.raw.query")[:32]
    plain, mmi = Responder(model, beam=50), Responder(model, mmi_path=last(work / "reverse"))
    sides = {"plain": lambda: plain.respond(queries), "mmi": lambda: mmi.respond(queries)}
    seconds = median_seconds(dict(sides), REPEATS)
    ratio = seconds["mmi"] / seconds["plain"]
    return {
        "ratio": ratio,
        "target": 2,
        "higher_is_better": False,
        "seconds": seconds,
        "queries": len(queries),
    }


def growth(work: Path) -> dict[str, Any]:
    """Synthetic pairs of 2 to 5 words from 300: prepare, binarise, and one tiny epoch."""
    runs: dict[int, list[list[Finished]]] = {50_000: [], 500_000: []}
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list("abcdefghij"), 5)) for _ in range(300)])
    for size, repeats in runs.items():
        table, data = work / "synthetic.tsv", work / "synthetic"
        texts = (
            " ".join(words[random.integers(300, size=n)]) for n in random.integers(2, 6, 2 * size)
        )
        write_lines(table, map("\t".join, zip(texts, texts, strict=True)))
        tiny = ("--arch", "rc_ki_lstm_tiny", "--batch-size", 512, "--max-epoch", 1, "--no-save")
        commands = [
            ("mlcl", "dialog", "prepare", table, "--out", data),
            ("fairseq-preprocess", *SIDES, *splits_of(data)),
            ("fairseq-train", data, *TRAIN, *GENERATOR, *tiny, "--save-dir", work / "tiny"),
        ]
        repeats += [[run(*command) for command in commands] for _ in range(REPEATS)]
    seconds = {n: statistics.median(sum(s.seconds for s in r) for r in runs[n]) for n in runs}
    return {
        "ratio": seconds[500_000] / seconds[50_000],
        "target": 12,
        "higher_is_better": False,
        "seconds": seconds,
        "peak_gib": max(step.peak_gib for steps in runs[500_000] for step in steps),
    }


def measure() -> dict[str, dict]:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        torch.set_num_threads(1)
        note("dialog: training the models")
        corpus = set_up(work)
        note("dialog: training overhead")
        results = {"training_overhead": training_overhead(work)}
        note(json.dumps(results))
        model = last(work / "tuned-plain")
        results |= measure_rollouts(model, last(work / "calibrator"), work / "data", REPEATS)
        results["mmi_overhead"] = mmi_overhead(work, model)
        results = {name: result | {"corpus": corpus} for name, result in results.items()}
        note("dialog: growth")
        return results | {"growth_dialog": growth(work)}
