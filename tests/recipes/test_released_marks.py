"""A RUN of the first release is done already: each stage still has the fingerprint it had then.

released-marks.json holds what that release's recipes and `mlcl stage` made of these cases. Never
regenerate it. The commands are stubs, since only their words and inputs are hashed.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ROOT, mlcl

CASES = {
    "dialog": "dialog pairs run",
    "dialog, paper": "dialog pairs run/ --preset=paper --workers 2 --subset all --words 900",
    "dialog, every option": """dialog --test-size 30 ./pairs run --preset tiny --bpe=30 --seed 7
        --encoding cp1252 --valid a --keep-case --quality-range -1 2.50 --test b --lang de
        --max-length 9 --valid-size 20 --vectors a --word-vectors b --teacher t --scores fresh
        --warm-epochs 0.7 --epochs .15 --reverse-epochs 2 --calibrator-epochs 1 --tune-queries 9
        -- --dropout=0.05 --rc-weight=2 --batch-size 10 --rollout prefix --rollouts=3""",
    "compare": "compare pairs run --seeds 2",
    "compare, every option": """compare pairs run --systems df,token,constant,s2s --seeds 1 --beam 3
        --mmi token --mmi-queries 9 --judge j --teacher t --split valid --word-vectors a --vectors b
        --subset 50 --rollout prefix --rollouts 1 --seed 4
        -- --arch transformer --pair-contrast 0.25 --max-epoch 2 --nll-weight 0.5""",
    "clir": "clir collection run --parallel a b",
    "clir, parallel text": """clir collection run/ --encoding cp1252 --doc-lang fr --no-stopwords
        --parallel a b --query-lang=de --parallel b pairs --loss listwise --loss svm --workers 3""",
    "clir, candidates": """clir collection run --no-grow --weights moses.ini --pretokenized
        --stopwords a --candidates collection/qrels --weights pairs --format nbest --no-pairs
        --plf-scores log --drop-self-matches --epochs 2 --seed 3 -- --lr=0.5""",
    "translator": "clir_translator collection run --parallel a b --query-lang de",
    "translator, every option": """clir_translator collection run --parallel a b --query-lang de
        --doc-lang fr --merges 50 --nbest 2 --epochs 3 --seed 2 --encoding cp1252 -- --lr=1""",
}
INPUTS = {
    "pairs": b"q\tr\n",
    "a": b"one\n",
    "b": b"two\n",
    "collection/corpus.jsonl": b"{}\n",
    "collection/qrels/dev.tsv": b"1 0 1 1\n",
    "moses.ini": b"[weight-file]\r\nb\r\n[x]\r\na\r\n",
}
# Note each stage, and make the few files that the scripts themselves look at.
MLCL = f"""#!/usr/bin/env bash
[[ $1 != script ]] || exec {shlex.quote(str(Path(sys.executable).with_name("mlcl")))} "$@"
[[ $1 == stage ]] || exit 0
echo "${{@@Q}}" >>stages
[[ ! -e run/summary.txt ]] || exit 0
mkdir -p run/{{data,model,candidates/subwords,dev-queries,test-queries}}
seq 1001 | tee run/data/train.query >run/data/train.quality
touch run/{{summary.txt,data/{{test.source,grown.json,dict.source.txt,dict.target.txt}}}}
touch run/candidates/subwords/{{dev,test}}-queries.source
"""
OTHERS = ("fairseq-train", "fairseq-preprocess", "fairseq-generate", "torchrun", "head")


def marks_of(case, recipes):
    """Run a recipe in the working folder, where bin/ must come first in PATH."""
    for name, content in INPUTS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
    stubs = {"mlcl": MLCL, "python": "#!/bin/sh\necho 0"} | dict.fromkeys(OTHERS, "#!/bin/sh")
    Path("bin").mkdir()
    for name, content in stubs.items():
        Path("bin", name).write_text(content + "\n")
        Path("bin", name).chmod(0o755)

    name, *arguments = case.split()
    subprocess.run([recipes / f"{name}.sh", *arguments], check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree("run")
    for line in Path("stages").read_text().splitlines():
        mlcl(*shlex.split(line))
    return {path.stem: path.read_text()[:16] for path in sorted(Path("run").glob(".stages/*.done"))}


@pytest.mark.parametrize("case", CASES)
def test_every_stage_has_its_released_fingerprint(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    released = json.loads(Path(__file__).with_name("released-marks.json").read_text())[case]
    marks = marks_of(CASES[case], ROOT / "recipes")
    assert {name: marks.get(name) for name in released} == released


def test_a_calibrator_as_the_teacher_changes_only_what_depends_on_the_cnn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    released = json.loads(Path(__file__).with_name("released-marks.json").read_text())["dialog"]
    marks = marks_of("dialog pairs run --teacher default --teacher-pairs 50", ROOT / "recipes")
    changed = {name for name in released if marks[name] != released[name]}
    assert {"calibrator", "model"} <= changed and not {"prepare", "warm", "plain"} & changed
    stages = Path("stages").read_text().replace("'", "")
    assert "teach run/data --calibrator default --max-pairs 50 --out run/teacher" in stages
    assert "--teacher-path run/teacher --partial-echoes" in stages
