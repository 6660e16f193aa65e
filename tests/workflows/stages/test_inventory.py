"""A rerun repairs what is damaged, redoes no more than it must, and deletes no model."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from commands import mlcl


def write_checkpoint(path, weights, note=""):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", note)
        archive.writestr("archive/data/0", weights)


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    """Each stage copies its result from here, unseen by its fingerprint."""
    monkeypatch.chdir(tmp_path)
    for folder in ("data/deep", "model"):
        Path(folder).mkdir(parents=True)
    Path("data/deep/train.query").write_text("one\ntwo\n")
    Path("data/mlcl.json").write_text('{"kind": "pairs"}')
    np.save("data/scores.npy", np.arange(100))
    Path("train.bin").write_text("binary")
    for name in ("best", "last"):
        write_checkpoint(f"model/checkpoint_{name}.pt", "weights")


def redone(setting="1", run="run"):
    """The names of the stages that had to work."""
    copy = ["sh", "-c", 'cp -r "$0" "$1"']
    stages = {
        "data": ["--makes", "data", "--", *copy, "data", run],
        "bin": [
            "--after",
            "data",
            "--makes",
            "data/*.bin",
            "--",
            *copy,
            "train.bin",
            f"{run}/data",
        ],
        "model": [
            "--after",
            "bin",
            "--makes",
            "model",
            "--",
            *copy,
            "model",
            run,
            setting,
            "--save-dir",
        ],
        "report": ["--after", "model", "--stdout", "report.txt", "--", "echo", "fine"],
    }
    return [name for name in stages if "took" in mlcl("stage", run, name, *stages[name]).stderr]


def cut(path):
    os.truncate(path, path.stat().st_size - 2)


def overwrite(path):
    path.write_bytes(b"?" * path.stat().st_size)
    os.utime(path, (0, 0))


def as_released():
    for path in Path("run/.stages").glob("*.files"):
        path.unlink()


@pytest.mark.parametrize("harm", [Path.unlink, cut, overwrite])
@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("data/deep/train.query", ["data", "bin"]),
        ("data/train.bin", ["bin"]),
        ("model/checkpoint_best.pt", ["model"]),
        ("report.txt", ["report"]),
    ],
)
def test_a_damaged_file_is_made_again(harm, name, stages):
    redone()
    whole = Path("run", name).read_bytes()
    harm(Path("run", name))
    assert redone() == stages
    assert Path("run", name).read_bytes() == whole
    assert redone() == []


@pytest.mark.parametrize(("weights", "stages"), [("weights", []), ("others", ["report"])])
def test_later_stages_follow_a_repair_only_if_its_result_differs(weights, stages):
    redone()
    Path("run/model/checkpoint_last.pt").unlink()
    write_checkpoint("model/checkpoint_best.pt", weights, note="trained on another day")
    assert redone() == ["model", *stages]
    assert redone() == []


def test_a_copied_run_with_files_added_is_whole():
    Path("data/preprocess.log").write_text("a path and a time")
    redone()
    shutil.copytree("run", "copy", copy_function=shutil.copyfile)
    Path("copy/data/preprocess.log").unlink()
    Path("copy/model/notes.txt").write_text("mine")
    assert redone(run="copy") == []


@pytest.mark.parametrize(
    ("harm", "name", "stages"),
    [
        (cut, "data/mlcl.json", ["data", "bin"]),
        (cut, "data/scores.npy", ["data", "bin"]),
        (cut, "data/deep/train.query", ["data", "bin"]),
        (cut, "model/checkpoint_best.pt", ["model"]),
        (Path.unlink, "model/checkpoint_best.pt", ["model"]),
    ],
)
def test_a_released_run_has_no_inventory_and_is_repaired_too(harm, name, stages):
    redone()
    as_released()
    harm(Path("run", name))
    assert redone() == stages
    as_released()
    assert redone() == []
    Path("run/data/train.bin").write_text("since then")
    assert redone() == ["bin"]


def test_every_replaced_model_is_kept():
    for setting in "123":
        write_checkpoint("model/checkpoint_best.pt", setting)
        redone(setting)
    assert sorted(os.listdir("run/replaced")) == ["1-model", "2-model"]
    for setting, folder in zip(
        "123", ["replaced/1-model", "replaced/2-model", "model"], strict=True
    ):
        with zipfile.ZipFile(f"run/{folder}/checkpoint_best.pt") as archive:
            assert archive.read("archive/data/0").decode() == setting


def test_a_model_in_one_file_is_kept_and_the_user_is_told():
    for word in ("first", "second"):
        told = mlcl("stage", "run", "tune", "--stdout", "mmi.pt", "--", "echo", word).stderr
    assert "kept as run/replaced/1-mmi.pt" in told
    assert Path("run/replaced/1-mmi.pt").read_text() == "first\n"
