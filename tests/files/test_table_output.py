import csv

import pytest

from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.tables import write_table

ROWS = [["=name", "n"], ["=1+1", "-3"], [" @x", "-1+2"], ["+49 30", 'a "b"\nc']]


def test_text_stays_text_in_a_sheet_and_numbers_stay_numbers(tmp_path):
    write_table(tmp_path / "t.CSV", ROWS)
    with open(tmp_path / "t.CSV", encoding="utf-8", newline="") as stream:
        assert stream.read(1) == "\ufeff"
        assert list(csv.reader(stream)) == [
            ["'=name", "n"],
            ["'=1+1", "-3"],
            ["' @x", "'-1+2"],
            ["'+49 30", 'a "b"\nc'],
        ]


@pytest.mark.parametrize(
    ("suffix", "magic"),
    [("", b"=n"), (".gz", b"\x1f\x8b"), (".bz2", b"BZ"), (".xz", b"\xfd7"), (".zst", b"\x28\xb5")],
)
def test_a_tsv_keeps_its_values_and_is_compressed_as_named(tmp_path, suffix, magic):
    write_table(path := tmp_path / f"t.tsv{suffix}", ROWS[:2])
    assert path.read_bytes()[:2] == magic
    assert read_lines(path) == ["=name\tn", "=1+1\t-3"]
