import subprocess
import sys
import zipfile

import pytest
from click.testing import CliRunner
from commands import mlcl

from mlcl_plugins.cli import main

APPEND = "import sys; open(sys.argv[1], 'a').write('x'); sys.exit(int(open(sys.argv[2]).read()))"


@pytest.fixture
def stage(tmp_path):
    """Run a stage that appends to its output, then exits with the status in the file `status`."""
    (tmp_path / "status").write_text("0")

    def run(name, *options, argument=""):
        command = [
            sys.executable,
            "-c",
            APPEND,
            tmp_path / "run" / name,
            tmp_path / "status",
            argument,
        ]
        words = ["stage", tmp_path / "run", name, "--makes", name, *options, "--", *command]
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    return run


def test_a_change_of_input_or_setting_redoes_the_stage_and_those_after_it(stage, tmp_path):
    def redone(content, argument):
        (tmp_path / "input").write_text(content)
        first = stage("a", "--reads", tmp_path / "input", argument=argument)
        return [
            "took" in result.stderr for result in (first, stage("b", "--after", "a"), stage("c"))
        ]

    assert redone("1", "x") == [True, True, True]
    assert redone("1", "x") == [False, False, False]
    assert redone("2", "x") == [True, True, False]
    assert redone("2", "y") == [True, True, False]
    assert (tmp_path / "run" / "b").read_text() == "x"


@pytest.mark.parametrize(("options", "expected"), [([], "xx"), (["--afresh"], "x")])
def test_a_failed_stage_resumes_unless_it_cannot(stage, tmp_path, options, expected):
    (tmp_path / "status").write_text("3")
    assert stage("a", *options).exit_code == 3
    (tmp_path / "status").write_text("0")
    assert stage("a", *options).exit_code == 0
    assert (tmp_path / "run" / "a").read_text() == expected


def test_bad_input_leaves_the_earlier_result_in_place(stage, tmp_path):
    stage("a")
    words = ["stage", str(tmp_path / "run"), "a", "--makes", "a", "--", "false"]
    assert CliRunner().invoke(main, words).exit_code == 1
    assert (tmp_path / "run" / "a").read_text() == "x"
    assert "done already" in stage("a").stderr


def test_a_checkpoint_cut_short_is_restored_from_the_newest_whole_one(tmp_path):
    from mlcl_plugins.workflows.stages.resuming import mend_checkpoints

    with zipfile.ZipFile(tmp_path / "checkpoint_best.pt", "w") as archive:
        archive.writestr("data", "whole")
    whole = (tmp_path / "checkpoint_best.pt").read_bytes()
    (tmp_path / "checkpoint_last.pt").write_bytes(whole[:20])
    mend_checkpoints(tmp_path)
    assert (tmp_path / "checkpoint_last.pt").read_bytes() == whole


def test_a_renamed_or_linked_file_counts_as_input(stage, tmp_path):
    for name in ("collection", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "collection" / "qrels").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "collection")
    judgements = tmp_path / "elsewhere" / "dev.tsv"

    def redone():
        return "took" in stage("a", "--reads", tmp_path / "collection").stderr

    judgements.write_text("1")
    assert [redone(), redone()] == [True, False]
    judgements.write_text("2")
    assert redone()
    judgements.rename(judgements.with_name("test.tsv"))
    assert redone()


def test_two_kinds_of_recipe_cannot_share_a_run(stage, tmp_path):
    stage("a", "--family", "clir")
    assert "Choose another RUN" in stage("a", "--family", "dialog", argument="other").stderr
    assert "done already" in stage("a", "--family", "clir").stderr


def test_a_new_version_of_the_package_makes_no_stage_stale(stage, tmp_path):
    stage("a")
    command = [sys.executable, "-c", APPEND, tmp_path / "run" / "a", tmp_path / "status", ""]
    upgraded = (
        "import mlcl_plugins as m; m.__version__ = '9.0'; import mlcl_plugins.cli as c; c.main()"
    )
    words = ["stage", tmp_path / "run", "a", "--makes", "a", "--", *command]
    again = subprocess.run([sys.executable, "-c", upgraded, *words], capture_output=True, text=True)
    assert again.stderr == "[a] done already\n"


def test_a_stages_threads_sleep_while_they_wait_unless_the_user_chose(tmp_path, monkeypatch):
    def policy_in(run):
        mlcl("stage", tmp_path / run, "a", "--stdout", "a", "--", "printenv", "OMP_WAIT_POLICY")
        return (tmp_path / run / "a").read_text()

    monkeypatch.setenv("OMP_WAIT_POLICY", "ACTIVE")
    assert policy_in("chosen") == "ACTIVE\n"
    monkeypatch.delenv("OMP_WAIT_POLICY")
    assert policy_in("default") == "PASSIVE\n"
