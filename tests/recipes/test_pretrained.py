"""The dialogue recipes with --pretrained. Their stages run in this process, which saves minutes."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import ROOT, fairseq, mlcl
from toy_dialog import toy_pairs, write_table
from toy_pretrained import Reference, save_tiny_model

from mlcl_plugins.files.reading import read_lines

MLCL = f"""#!/usr/bin/env bash
[[ $1 != script ]] || exec {shlex.quote(str(Path(sys.executable).with_name("mlcl")))} "$@"
echo "${{@@Q}}" >>stages
[[ -e run/data ]] || cp -r data run/ && touch run/summary.txt
"""
QUICK = "--preset tiny --warm-epochs 0.2 --calibrator-epochs 0.2 --subset 8 --precision fp32"


@pytest.fixture
def stages(tmp_path, monkeypatch):
    """The stages that a recipe asks for, by name: each one's own options, and its command."""
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "pairs.tsv", toy_pairs()[:80])
    mlcl("dialog", "prepare", "pairs.tsv", "--out", "data")
    Path("mlcl").write_text(MLCL)
    Path("mlcl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def listed(recipe, options):
        command = [ROOT / f"recipes/{recipe}.sh", "pairs.tsv", "run", "--pretrained", "base"]
        subprocess.run([*command, *options.split()], check=True, stdout=subprocess.DEVNULL)
        lines = map(shlex.split, read_lines("stages"))
        return {w[4]: (w[5 : w.index("--")], w[w.index("--") + 1 :]) for w in lines}

    return listed


def run(stages):
    for options, (program, *arguments) in stages.values():
        if program != "mlcl":
            fairseq(program.removeprefix("fairseq-"), *arguments)
        elif (printed := mlcl(*arguments).stdout) and "--stdout" in options:
            Path("run/responses").mkdir(exist_ok=True)
            Path("run", options[options.index("--stdout") + 1]).write_text(printed)


def test_the_recipe_compares_untuned_plain_and_calibrated(stages, tmp_path):
    base = Reference(save_tiny_model(tmp_path / "base"))
    run(stages("dialog", f"{QUICK} --teacher none --tune-queries 2 -- --top-layers 1"))
    metrics = json.loads(Path("run/metrics.json").read_text())["systems"]
    assert list(metrics) == ["untuned", "plain", "model", "plain-mmi", "model-mmi"]
    assert len({found["perplexity"] for found in metrics.values()}) == 3
    assert "how much likelier the context" in Path("run/report.html").read_text()

    state = torch.load("run/model/checkpoint_best.pt", weights_only=True)
    assert all(".layers.1." in name for name in state["model"])
    limits = {"max_new_tokens": state["task_state"]["longest_response"], "eos_token_id": 1}
    query, answer = (
        read_lines(f"run/{p}")[0] for p in ("data/test.raw.query", "responses/untuned.txt")
    )
    assert answer == " ".join(base.greedy([query], **limits).splitlines())

    mlcl("dialog", "report", "run", "--no-mmi")
    assert list(json.loads(Path("run/metrics.json").read_text())["changes"]) == ["model"]


def test_without_mmi_and_the_lstm_their_stages_are_left_out(stages):
    found = stages("dialog", "--mmi none --policy pretrained")
    responses = [f"respond-{name}" for name in ("untuned", "plain", "model")]
    assert list(found)[3:] == ["plain", "weights", "model", *responses, "report"]
    assert "run/plain/checkpoint_best.pt" in found["weights"][1]
    assert found["report"][1][-3:] == ["--policy", "plain", "--no-mmi"]


@pytest.mark.parametrize(
    ("options", "before", "command"),
    [
        ("--teacher none", [], "weigh-context"),
        ("--lang de", [], "weigh-context"),
        ("--policy lstm", ["warm"], "weigh"),
    ],
)
def test_the_policy_chooses_what_weighs_the_words(stages, options, before, command):
    found = stages("dialog", f"--mmi none {options}")
    assert list(found)[3 : 5 + len(before)] == [*before, "weights", "model"]
    assert found["weights"][1][2] == command and "--partial-echoes" in found["calibrator"][1]


def test_without_rollouts_the_ready_calibrator_scores_the_pairs_itself(stages):
    found = stages("dialog", "--mmi none")
    assert list(found)[:4] == ["prepare", "binarize", "weights", "model"]
    assert found["weights"][1][2:5] == ["weigh-context", "base", "default"]
    assert "--scorer" in found["report"][1]


def test_the_comparison_trains_its_controls_on_the_pretrained_model(stages, tmp_path):
    save_tiny_model(tmp_path / "base")
    run(
        stages(
            "compare", f"{QUICK} --systems dft,filtered --seeds 1 --mmi none --policy pretrained"
        )
    )
    systems = json.loads(Path("run/metrics.json").read_text())["systems"]
    assert list(systems) == ["plain", "dft", "filtered"]
    assert len({system["metrics"]["perplexity"] for system in systems.values()}) == 3
