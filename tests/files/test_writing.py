import errno
import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.ownership import files_in
from mlcl_plugins.files.store import RESULTS, Store
from mlcl_plugins.files.writing import (
    claim_folder,
    kind_of,
    protect_inputs,
    read_manifest,
    whole_file,
    whole_folder,
    write_lines,
)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(OSError), whole_file(tmp_path / "f") as stream:
        stream.write("new")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_replaces_only_its_own_kind_and_a_newer_one_is_refused(tmp_path):
    for version in (1, 2):
        with whole_folder(tmp_path / "d", kind="things", version=version) as (folder, _):
            (folder / str(version)).touch()
    assert {path.name for path in (tmp_path / "d").iterdir()} == {"2", "mlcl.json"}
    with (
        pytest.raises(InputError, match="mlcl made"),
        whole_folder(tmp_path / "d", kind="x", version=1),
    ):
        pass
    with pytest.raises(InputError, match="Upgrade mlcl"):
        read_manifest(tmp_path / "d", kind="things", version=1, made_by="")


def test_an_input_is_protected_under_another_name(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "input")
    with pytest.raises(InputError, match="would overwrite the input"):
        protect_inputs([tmp_path / "link"], [tmp_path / "input"])


def write_folder(path, names, kind="things"):
    with whole_folder(path, kind=kind, version=1) as (folder, _):
        for name in names:
            write_lines(folder / name, ["new"])


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_second_writer_is_refused_and_the_first_wins(tmp_path):
    with whole_file(tmp_path / "f") as stream:
        with pytest.raises(InputError, match="another process is writing"):
            write_lines(tmp_path / "f", ["second"])
        stream.write("first")
    with whole_folder(tmp_path / "d", kind="things", version=1) as (folder, _):
        (folder / "first").touch()
        with pytest.raises(InputError, match="another process is writing"):
            write_folder(tmp_path / "d", ["second"])
    assert files_in(tmp_path) == ["d/first", "d/mlcl.json", "f"]
    assert (tmp_path / "f").read_text() == "first"


KILLED_WRITER = """
import os, pathlib, sys
from mlcl_plugins.files import staging, writing
staging._exchange = lambda *_: False
rename = pathlib.Path.rename
pathlib.Path.rename = lambda *paths: (rename(*paths), os._exit(9))
with writing.whole_folder(sys.argv[1], kind="things", version=1) as (folder, _):
    (folder / "b").touch()
"""


def test_without_an_atomic_exchange_a_kill_between_the_renames_is_undone(tmp_path):
    write_folder(tmp_path / "d", ["a"])
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "d"], check=False)
    assert not (tmp_path / "d").exists()
    assert read_manifest(tmp_path / "d", kind="things", version=1, made_by="")
    assert files_in(tmp_path) == ["d/a", "d/mlcl.json"]


def test_the_users_files_survive_a_rebuild_and_ours_do_not(tmp_path):
    write_folder(tmp_path / "d", ["a", "inner/b"])
    for name in ("notes", "inner/notes", "c"):
        (tmp_path / "d" / name).write_text("mine")
    (tmp_path / "d/empty").mkdir()
    (tmp_path / "d/link").symlink_to(tmp_path)
    for _ in range(2):
        write_folder(tmp_path / "d", ["c"])
    assert files_in(tmp_path / "d") == ["c", "c.1", "inner/notes", "link", "mlcl.json", "notes"]
    assert (tmp_path / "d/c.1").read_text() == "mine"
    assert (tmp_path / "d/empty").is_dir()


@pytest.mark.parametrize(
    ("archive", "name"),
    [
        ("workflows/clir/bundle-1.zip", "embedded"),
        ("workflows/clir/bundle-1.zip", "mixed"),
        ("workflows/clir/version-1.zip", "data"),
        ("workflows/dialog/version-3.zip", "data"),
    ],
)
def test_a_released_folder_loses_all_our_files_and_none_of_the_users(tmp_path, archive, name):
    shutil.unpack_archive(Path(__file__).parents[1] / archive, tmp_path)
    folder = tmp_path / name
    always = r"index/mlcl\.json|(model|names|weights)\.\w+"
    always += r"|\w+\.(raw\.)?(query|response|quality|keywords)"
    again = [file for file in files_in(folder) if re.fullmatch(always, file)]
    mine = ["marks.tsv", "test.txt", "translator/notes"]
    for file in mine:
        write_lines(folder / file, ["mine"])
    write_folder(folder, again, kind_of(folder))
    assert files_in(folder) == sorted([*again, *mine, "mlcl.json"])


def test_what_is_replaced_keeps_its_mode_and_a_folder_has_one(tmp_path):
    (tmp_path / "f").touch(0o640)
    write_lines(tmp_path / "f", ["new"])
    assert mode_of(tmp_path / "f") == 0o640
    (tmp_path / "d").mkdir(0o750)
    with whole_folder(tmp_path / "d", kind="things", version=1) as (folder, _):
        (folder / "weights").touch(0o600)
    assert [mode_of(tmp_path / name) for name in ("d", "d/weights")] == [0o750, 0o644]


@pytest.mark.parametrize(
    ("source", "file", "folder"),
    [(0o600, 0o600, 0o700), (0o640, 0o640, 0o750), (0o644, 0o644, 0o755)],
)
def test_an_output_is_as_private_as_its_input(tmp_path, source, file, folder):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/log").touch(source)
    (tmp_path / "f").touch()
    protect_inputs([tmp_path / name for name in ("f", "d", "run")], [tmp_path / "logs"])
    write_lines(tmp_path / "f", [])
    write_folder(tmp_path / "d", ["a"])
    claim_folder(tmp_path / "run", kind="things")
    assert {mode_of(tmp_path / name) for name in ("f", "d/a", "run/mlcl.json")} == {file}
    assert {mode_of(tmp_path / name) for name in ("d", "run")} == {folder}


def test_a_private_folder_among_the_inputs_counts_and_a_store_does_not(tmp_path):
    (tmp_path / "in/inner").mkdir(parents=True)
    Store(tmp_path / "in/inner" / RESULTS).close()
    for inner, expected in [(0o755, 0o644), (0o700, 0o600)]:
        (tmp_path / "in/inner").chmod(inner)
        protect_inputs([tmp_path / "f"], [tmp_path / "in"])
        write_lines(tmp_path / "f", [])
        assert mode_of(tmp_path / "f") == expected


def test_what_root_replaces_keeps_its_owner(tmp_path):
    (tmp_path / "f").touch(0o600)
    owner = os.geteuid() or 4711
    os.chown(tmp_path / "f", owner, -1)
    write_lines(tmp_path / "f", [])
    assert (tmp_path / "f").stat().st_uid == owner


def test_a_link_to_itself_is_named(tmp_path):
    (tmp_path / "log").symlink_to("log")
    with pytest.raises(OSError, match=r"symbolic links: .*log"):
        protect_inputs([tmp_path / "out"], [tmp_path / "log"])


def test_an_output_inside_a_part_that_is_copied_is_refused(tmp_path):
    write_folder(tmp_path / "b/translator", [])
    protect_inputs([tmp_path / "b/x"], [tmp_path / "b"])
    with pytest.raises(InputError, match="lies inside"):
        protect_inputs([tmp_path / "b/translator/x"], [tmp_path / "b"])


def test_standard_output_is_written_to_and_not_replaced(capfd):
    os.write(1, b"before\n")
    write_lines("/dev/stdout", ["line"])
    assert capfd.readouterr().out == "before\nline\n"


def test_a_full_disk_names_the_output(tmp_path):
    with (
        pytest.raises(OSError, match="/dev/full"),
        whole_file("/dev/full") as full,
        whole_file(tmp_path / "other"),
    ):
        full.write("x" * 100_000)
    with pytest.raises(OSError) as caught, whole_folder(tmp_path / "d", kind="k", version=1):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.filename == str(tmp_path / "d")
