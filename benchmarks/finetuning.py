"""Calibrated against plain fine-tuning of a pretrained model, on a few thousand pairs.

Each step is a run of recipes/compare.sh, whose metrics.json is kept in WORK. A rerun
skips the steps that are there, and goes on inside the others. It prints all that is done.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from dialog import GENERATOR, RECIPE_ROLLOUTS, ROOT, SIDES, TRAIN, run, splits_of
from finetuning_data import write_splits
from tabulate import tabulate

from mlcl_plugins.dialog import PRETRAINED_LOSS
from mlcl_plugins.dialog.evaluation.intervals import shown_change
from mlcl_plugins.dialog.evaluation.metrics import LABELS, shown
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import write_json

CORPORA = {  # each converter's options, and its folder in $MLCL_SHARED/data
    "self_dialogue": ("--max-words 20 --max-pairs 80000 --seed 2", "self-dialogue"),
    "topical_chat": ("--max-words 30", "topical-chat"),
}
CONTROLS = "default,shuffled,rarity,filtered,dft"
ONE_SEED = "--systems default --seeds 1"
VALID = f"{ONE_SEED} --split valid"
RELEVANCE = "relevance_no_echo"
BATCH_SIZE, TIMED_UPDATES = 16, 30
COLUMNS = ("bleu1", "dist2", "length", "echo", "borrowed", "loop", "relevance", RELEVANCE)


class Step(NamedTuple):
    options: str
    corpus: str = "self_dialogue"
    train: str = "train"
    policy: str = "context"
    share: float = 1  # of --pairs
    loss: str = ""  # options of fairseq-train


STEPS = {
    "valid-lstm": Step(VALID, policy="lstm"),
    "valid-pretrained": Step(f"{VALID} --subset 150", policy="pretrained"),
    "valid-context": Step(VALID),
    "controls": Step(f"--systems {CONTROLS} --seeds 1"),
    "seeds": Step("--systems default --seeds 3"),
    "topical": Step(ONE_SEED, corpus="topical_chat", share=0.5),
    "topical-end": Step(ONE_SEED, corpus="topical_chat", share=0.5, loss="--end-weight 1.5"),
    "corrupted": Step(ONE_SEED, train="corrupted"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the data, the runs and the results")
    parser.add_argument("steps", nargs="*", help=f"by default all: {', '.join(STEPS)}, cost")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--judge", default="intfloat/e5-small-v2")
    parser.add_argument("--pairs", type=int, default=2000, help="to train on")
    parser.add_argument("--top-layers", type=int, default=8, help="to adapt; 0 for all")
    parser.add_argument("--cost-pairs", type=int, default=10_000, help="for the step `cost`")
    args = parser.parse_args()
    if unknown := set(args.steps) - {*STEPS, "cost"}:
        parser.error(f"{', '.join(sorted(unknown))}: no such step")
    settings = {key: vars(args)[key] for key in ("model", "judge", "pairs", "top_layers")}
    if not (noted := args.work / "settings.json").exists():
        write_json(noted, settings)
    elif read_json(noted) != settings:
        parser.error(f"{args.work} has the results of other settings. Give another folder.")

    for name in args.steps or [*STEPS, "cost"]:
        if (result := args.work / f"{name}.json").exists():
            continue
        if name == "cost":
            write_json(result, cost(args))
        else:
            shutil.copy(compare(STEPS[name], args), result)
    paths = {name: args.work / f"{name}.json" for name in [*STEPS, "cost"]}
    print_results({name: read_json(path) for name, path in paths.items() if path.exists()})


def splits(corpus: str, folder: Path, *, pairs: int) -> Path:
    (options, local), table = CORPORA[corpus], folder.parent / f"{corpus}.tsv"
    if not table.exists():
        shared = os.environ.get("MLCL_SHARED")
        source = ["--source", Path(shared, "data", local)] if shared else []
        script = ROOT / "preprocess" / f"{corpus}.py"
        run(sys.executable, script, *options.split(), *source, "--out", table)
    write_splits(table, folder, pairs=pairs)
    return folder


def compare(step: Step, args: argparse.Namespace) -> Path:
    folder = splits(step.corpus, args.work / step.corpus, pairs=round(step.share * args.pairs))
    pairs, out = folder / f"{step.train}.tsv", folder / f"{step.train}-{step.policy}"
    command: list[str | Path] = [ROOT / "recipes/compare.sh", pairs, out, "--policy", step.policy]
    command += ["--valid", folder / "valid.tsv", "--test", folder / "test.tsv", "--preset", "tiny"]
    command += ["--pretrained", args.model, "--judge", args.judge, "--mmi", "none"]
    command += [*step.options.split(), "--", "--top-layers", str(args.top_layers)]
    command += step.loss.split()
    if status := subprocess.run(command, check=False).returncode:
        sys.exit(status)
    return out / "metrics.json"


def cost(args: argparse.Namespace) -> dict[str, float]:
    """CPU seconds of each stage, with every layer adapted, as in the recipe's default.

    An epoch takes most of an hour, so its time is extrapolated from TIMED_UPDATES updates.
    """
    folder = splits("self_dialogue", args.work / "cost", pairs=args.cost_pairs)
    data, measured = folder / "data", folder / "seconds.json"
    seconds = read_json(measured) if measured.exists() else {}

    def training(name: str, *options: Any) -> tuple[Any, ...]:
        return "fairseq-train", data, *TRAIN, "--lr", 0.001, *options, "--save-dir", folder / name

    calibrator, policy = (folder / name / "checkpoint_last.pt" for name in ("calibrator", "policy"))
    cnn = "--task rank_calibration --arch rank_calibrator --criterion multi_level_contrastive"
    tuning = [*GENERATOR, "--arch", "hf_causal_lm", "--pretrained", args.model]
    tuning += ["--precision", "auto", "--batch-size", BATCH_SIZE, "--no-save"]
    calibrated = [*tuning, *PRETRAINED_LOSS.split(), "--weights-path", folder / "rollouts"]
    stages = {
        "prepare": ("mlcl", "dialog", "prepare", folder / "train.tsv", "--out", data,
                    "--valid", folder / "valid.tsv", "--test", folder / "test.tsv"),
        "binarize": ("fairseq-preprocess", *SIDES, *splits_of(data), "--nwordssrc", 5000),
        "calibrator": training("calibrator", *cnn.split(), "--max-epoch", 1),
        "policy": training("policy", *GENERATOR, "--arch", "rc_ki_lstm_tiny", "--max-epoch", 4),
        "rollouts": ("mlcl", "dialog", "weigh", policy, calibrator, data, *RECIPE_ROLLOUTS,
                     "--out", folder / "rollouts"),
    }  # fmt: skip
    systems = {"plain": tuning, "calibrated": calibrated}
    for name, options in systems.items():
        for stage, count in ((f"{name}-start", 1), (name, 1 + TIMED_UPDATES)):
            stages[stage] = training(stage, *options, "--max-update", count)
    for name, command in stages.items():
        if name not in seconds:
            shutil.rmtree(folder / name, ignore_errors=True)  # a resumed stage would look cheap
            seconds[name] = run(*command).seconds
            write_json(measured, seconds)
    updates = math.ceil(args.cost_pairs / BATCH_SIZE)
    for name in systems:
        start = seconds.pop(f"{name}-start")
        seconds[name] = start + (updates - 1) * (seconds[name] - start) / TIMED_UPDATES
    return seconds


def print_results(results: dict[str, Any]) -> None:
    for name in filter(results.__contains__, STEPS):
        print(f"\n{name}: {results[name]['queries']} queries\n")
        print(table_of(results[name]["systems"]))
    if "controls" in results and "corrupted" in results:
        sound = results["controls"]["systems"]["plain"]["metrics"][RELEVANCE]
        spoilt = results["corrupted"]["systems"]
        plain, ours = (spoilt[name]["metrics"][RELEVANCE] for name in ("plain", "default"))
        print(f"\nCorruption cost {sound - plain:.4f} of relevance; {ours - plain:.4f} came back.")
    if seconds := results.get("cost"):
        total = sum(seconds[stage] for stage in ("policy", "rollouts", "calibrated"))
        ratio = total / seconds["plain"]
        print(f"\nThe LSTM, its rollouts and a calibrated epoch, over a plain epoch: {ratio:.2f}")


def table_of(systems: dict[str, Any]) -> str:
    """Each system, and under it its changes from plain with their 95% intervals."""

    def change(key: str, changes: dict[str, dict[str, float]]) -> str:
        if not (found := changes.get(key)):
            return ""
        interval = f"({100 * found['low']:+.0f}, {100 * found['high']:+.0f})"
        return f"{shown_change(key, found['change'])} {interval}"

    rows = []
    for name, system in systems.items():
        rows.append([name, *(shown(key, system["metrics"][key]) for key in COLUMNS)])
        if system["against_plain"]:
            rows.append(["", *(change(key, system["against_plain"]) for key in COLUMNS)])
    return tabulate(rows, ["", *(LABELS[key] for key in COLUMNS)], "github", disable_numparse=True)


if __name__ == "__main__":
    main()
