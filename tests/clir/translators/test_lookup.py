import zlib

import pytest

from mlcl_plugins.clir.translators.mixture.lookup import Lookup, save_lookup
from mlcl_plugins.files.errors import InputError


def test_it_is_the_mapping_that_was_saved(tmp_path):
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    values = {"plumless": 1, "buckeroo": [2.5, "zwei"], "": 0, "弁": {"a": None}}
    save_lookup(tmp_path / "table", values)
    lookup = Lookup(tmp_path / "table")
    assert {key: lookup.get(key) for key in lookup} == values
    assert lookup.get("plum", "absent") == lookup.get("\udcff", "absent") == "absent"
    (tmp_path / "table.records").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        Lookup(tmp_path / "table")
