import numpy as np
import pytest

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.store import content_key, resuming


def test_results_outlast_a_failure_in_private_and_go_with_success(tmp_path):
    key = content_key("settings", 1)
    with pytest.raises(KeyboardInterrupt), resuming(tmp_path / "out") as (store, _):
        store.array(key, np.arange, 3)
        raise KeyboardInterrupt
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0, 0]
    with resuming(tmp_path / "out") as (store, _):
        assert store.array(key, pytest.fail).tolist() == [0, 1, 2]
        assert content_key("settings", 2) not in store
    assert not list(tmp_path.iterdir())


def test_a_second_writer_is_refused_and_an_empty_store_is_not_left(tmp_path):
    with pytest.raises(InputError, match="another process"), resuming(tmp_path / "out"):
        resuming(tmp_path / "out").__enter__()
    assert not list(tmp_path.iterdir())
