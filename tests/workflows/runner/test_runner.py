"""A rerun repairs what is damaged, redoes no more than it must, and deletes nothing of value."""

import os
import re
import shutil
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest

from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.workflows.runner.resuming import mend_checkpoints
from mlcl_plugins.workflows.runner.run_folder import working_in
from mlcl_plugins.workflows.runner.runner import run_steps
from mlcl_plugins.workflows.runner.step import Command, Step

RUN = Path("run")


def write_checkpoint(path, weights, note=""):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", note)
        archive.writestr("archive/data/0", weights)


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    """Each step copies its result from here, unseen by its fingerprint."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.collect", lambda: 0)  # which would take most of these tests' time
    for folder in ("data/deep", "model", "input"):
        Path(folder).mkdir(parents=True)
    Path("data/deep/train.query").write_text("one\ntwo\n")
    for name in ("train.bin", "report.txt", "input/pairs"):
        Path(name).write_text(name)
    for name in ("best", "last"):
        write_checkpoint(f"model/checkpoint_{name}.pt", "weights")


def copy(source, target, **settings):
    if Path("fault").exists():
        raise InputError("bad input")
    (shutil.copytree if Path(source).is_dir() else shutil.copyfile)(source, target)


def four_steps(run, *, size=1, rate=1, version=1, source="input"):
    job = partial(copy, "data", run / "data", size=size, pairs=Path(source))
    data = Step("data", job, makes=["data"], reads=[Path(source)], version=version)
    job = partial(copy, "train.bin", run / "data/train.bin")
    binary = Step("bin", job, makes=["data/*.bin"], after=[data])
    job = partial(copy, "model", run / "model", rate=rate)
    model = Step("model", job, makes=["model"], after=[binary])
    job = partial(copy, "report.txt", run / "report.txt")
    return [data, binary, model, Step("report", job, makes=["report.txt"], after=[model])]


def go(steps, run=RUN, family="dialog"):
    with working_in(run, family=family, recipe="test", inputs=[], pid=0):
        run_steps(run, steps)


@pytest.fixture
def redone(capsys):
    """The names of the steps that had to work. What the user was told is kept as `.told`."""

    def names(run=RUN, **settings):
        capsys.readouterr()
        go(four_steps(run, **settings), run)
        names.told = capsys.readouterr().err
        return re.findall(r"\[(\w+)\] took", names.told)

    assert names() == ["data", "bin", "model", "report"]
    return names


def test_a_changed_setting_redoes_its_step_and_those_after_it(redone):
    assert redone() == []
    assert redone(rate=2) == ["model", "report"]
    assert "[model] again, since --rate was 1" in redone.told
    assert "[report] again, since the result of model has changed" in redone.told
    assert redone(rate=2.0) == []


def test_a_changed_input_goes_only_as_far_as_results_differ(redone):
    Path("input/pairs").write_text("the same pairs, written otherwise")
    assert redone() == ["data", "bin"] and "its input has changed" in redone.told
    Path("input/pairs").write_text("other pairs")
    Path("data/deep/train.query").write_text("three\n")
    assert redone() == ["data", "bin", "model", "report"]
    assert os.listdir("run/replaced") == ["1-model"]


def test_a_steps_new_version_redoes_it_and_keeps_the_earlier_result(redone):
    Path("data/deep/train.query").write_text("better\n")
    assert redone(version=2) == ["data", "bin", "model", "report"]
    assert "[data] again, since this version of mlcl does it differently" in redone.told
    assert Path("run/replaced/1-data/deep/train.query").read_text() == "one\ntwo\n"


def cut(path):
    os.truncate(path, path.stat().st_size - 2)


def overwrite(path):
    path.write_bytes(b"?" * path.stat().st_size)
    os.utime(path, (0, 0))


@pytest.mark.parametrize("harm", [Path.unlink, cut, overwrite])
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("data/deep/train.query", ["data", "bin"]),
        ("data/train.bin", ["bin"]),
        ("model/checkpoint_best.pt", ["model"]),
        ("report.txt", ["report"]),
    ],
)
def test_a_damaged_file_is_made_again(redone, harm, name, steps):
    whole = (RUN / name).read_bytes()
    harm(RUN / name)
    assert redone() == steps
    assert (RUN / name).read_bytes() == whole
    assert redone() == []


@pytest.mark.parametrize(("weights", "steps"), [("weights", []), ("others", ["report"])])
def test_later_steps_follow_a_repair_only_if_its_result_differs(redone, weights, steps):
    Path("run/model/checkpoint_last.pt").unlink()
    write_checkpoint("model/checkpoint_best.pt", weights, note="trained on another day")
    assert redone() == ["model", *steps]
    assert redone() == []


def test_run_and_its_inputs_can_be_moved(redone):
    shutil.copytree("run", "copy", copy_function=shutil.copyfile)
    Path("copy/model/notes.txt").write_text("mine")
    Path("input").rename("moved")
    assert redone(Path("copy").resolve(), source="./moved/") == []


def test_a_renamed_or_linked_file_counts_as_input(redone):
    Path("elsewhere").mkdir()
    Path("input/qrels").symlink_to("../elsewhere")
    Path("elsewhere/loop").symlink_to("../input")
    for change in (
        lambda: Path("elsewhere/dev.tsv").write_text("1"),
        lambda: Path("elsewhere/dev.tsv").write_text("2"),
        lambda: Path("elsewhere/dev.tsv").rename("elsewhere/test.tsv"),
    ):
        change()
        assert "data" in redone() and redone() == []


def test_every_replaced_model_is_kept(redone):
    for rate in "23":
        write_checkpoint("model/checkpoint_best.pt", rate)
        redone(rate=rate)
    assert "[model] the earlier result is kept as run/replaced/2-model" in redone.told
    folders = {"replaced/1-model": b"weights", "replaced/2-model": b"2", "model": b"3"}
    for folder, weights in folders.items():
        with zipfile.ZipFile(RUN / folder / "checkpoint_best.pt") as archive:
            assert archive.read("archive/data/0") == weights


def test_a_users_own_files_stay_where_they_are_when_a_step_is_redone(redone):
    own = ["data/notes.txt", "data/deep/.hidden", "data/mine/a.log", "model/notes.txt"]
    Path("run/data/mine").mkdir()
    for name in own:
        (RUN / name).write_text(name)
    Path("run/data/link").symlink_to(Path("input").resolve())
    Path("run/data/deep/train.query").write_text("edited by hand")
    Path("data/deep/train.query").write_text("three\n")
    assert redone(size=2) == ["data", "bin", "model", "report"]
    assert [(RUN / name).read_text() for name in own] == own
    assert Path("run/data/link/pairs").exists() and Path("run/data/link").is_symlink()
    assert Path("run/replaced/1-data/deep/train.query").read_text() == "edited by hand"
    assert redone(size=2) == [] and redone(size=3) == ["data", "bin"]
    assert Path("run/data/notes.txt").exists()


def test_a_result_that_is_redone_keeps_its_mode(redone):
    modes = {RUN / "model": 0o700, RUN / "report.txt": 0o600}
    for path, mode in modes.items():
        path.chmod(mode)
    assert redone(rate=2) == ["model", "report"]
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes


def test_a_note_that_was_written_during_a_training_is_no_part_of_its_result(capsys):
    Path("model/notes.txt").write_text("so far, so good")
    job = partial(copy, "model", RUN / "model", save_dir=RUN / "model")
    go([Step("model", job, makes=["model"])])
    (RUN / "model/notes.txt").write_text("done")
    go([Step("model", job, makes=["model"])])
    assert "[model] done already" in capsys.readouterr().err


def test_a_file_that_is_in_a_new_steps_way_is_kept(redone):
    Path("run/new").mkdir()
    Path("run/new/mine").touch()
    go([Step("new", partial(copy, "data", RUN / "new"), makes=["new"])])
    assert Path("run/replaced/1-new/mine").exists()


def test_bad_input_leaves_the_earlier_result_in_place(redone):
    Path("fault").touch()
    with pytest.raises(InputError, match="bad input"):
        redone(size=2)
    assert redone() == []
    assert "error: bad input" in Path("run/logs/data.log").read_text()


def append(path, *, failing, rate=1):
    with open(path, "a") as stream:
        stream.write("x")
    note("appended")
    if failing.exists():
        raise KeyboardInterrupt


@pytest.mark.parametrize(("afresh", "expected"), [(False, "xx"), (True, "x")])
def test_a_step_that_was_cut_short_resumes_unless_it_cannot(afresh, expected):
    job = partial(append, RUN / "a", failing=Path("fault"))
    steps = [Step("a", job, makes=["a"], afresh=afresh)]
    Path("fault").touch()
    with pytest.raises(KeyboardInterrupt):
        go(steps)
    Path("fault").unlink()
    go(steps)
    assert Path("run/a").read_text() == expected
    assert Path("run/logs/a.log").read_text().count("appended") == 2


def test_a_setting_that_is_taken_back_after_ctrl_c_costs_nothing():
    def steps(**settings):
        return [
            Step("a", partial(append, RUN / "a", failing=Path("fault"), **settings), makes=["a"])
        ]

    go(steps())
    Path("fault").touch()
    with pytest.raises(KeyboardInterrupt):
        go(steps(rate=2))
    go(steps())  # which would be interrupted again, if it ran
    assert Path("run/a").read_text() == "x"


def test_a_commands_fingerprint_is_its_settings_and_not_its_words():
    def settings(line, run="run"):
        return Step("a", Command(line.split())).settings(Path(run))

    usual = settings("fairseq-train run/data --lr 0.5 --cpu --seed 1")
    assert settings("fairseq-train ./r/data --seed 2 --cpu --lr=5e-1 --seed 1", "r") == usual
    assert settings("fairseq-train run/data --lr 0.5 --seed 1") != usual


def test_a_command_is_listed_and_logged_and_its_output_kept(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    printed = Command(["printenv", "OMP_WAIT_POLICY"], stdout=RUN / "a b")
    failing = Command([sys.executable, "-c", "print('error: no such data'); exit(3)"], RUN / "c")
    refused = Command(["sh", "-c", "echo 'error: no such data'; exit 3"])
    with pytest.raises(InputError, match=r"^no such data$"):
        go([Step("a", printed, makes=["a b"]), Step("b", refused)])
    assert Path("run/a b").read_text() == "PASSIVE\n"
    assert Path("run/commands.sh").read_text().startswith("printenv OMP_WAIT_POLICY >'run/a b'\n")
    assert "\nerror: no such data" in Path("run/logs/b.log").read_text()
    with pytest.raises(InputError, match=r"See run/logs/c\.log"):
        go([Step("c", failing, makes=["c"])])
    assert not Path("run/c").exists()


def test_a_checkpoint_cut_short_is_restored_from_the_newest_whole_one():
    whole = Path("model/checkpoint_best.pt").read_bytes()
    Path("model/checkpoint_last.pt").write_bytes(whole[:20])
    mend_checkpoints(Path("model"))
    assert Path("model/checkpoint_last.pt").read_bytes() == whole


def test_two_kinds_of_recipe_cannot_share_a_run(redone):
    with pytest.raises(InputError, match="Choose another RUN"):
        go([], family="clir")
    assert redone() == []


def test_a_stored_run_of_version_2_is_done_already(capsys):
    shutil.unpack_archive(Path(__file__).with_name("run-2.zip"))
    go(four_steps(RUN))
    assert capsys.readouterr().err.count("done already") == 4
