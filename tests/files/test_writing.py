import errno

import pytest

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.writing import protect_inputs, read_manifest, whole_file, whole_folder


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
