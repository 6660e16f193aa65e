import json
import shutil

import pytest
from commands import ROOT, mlcl

from mlcl_plugins.dialog.data.exact import exact_line, exact_pairs
from mlcl_plugins.dialog.data.turns import ChatPair, Turn, alternating, recent
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines


def test_prepare_keeps_the_text_as_written_line_for_line(tmp_path):
    rows = [{"query": f"Line\n  {n}", "response": f"a\u2028b\t{n}"} for n in range(20)]
    rows[4]["response"] = ""
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    mlcl("dialog", "prepare", tmp_path / "log.jsonl", "--out", tmp_path / "data")
    for split in ("train", "valid", "test"):
        numbers = [int(line.split()[-1]) for line in read_lines(tmp_path / f"data/{split}.query")]
        found = [pair.texts for pair in exact_pairs(tmp_path / "data", split)]
        assert found == [(rows[n]["query"], rows[n]["response"], ()) for n in numbers]


def test_roles_and_a_rejected_response_come_back(tmp_path):
    pair = ChatPair((Turn("system", "Be brief."), Turn("user", "Tea?")), "Yes.", "d1", "No.")
    (tmp_path / "train.exact.jsonl").write_text(exact_line(pair) + "\n{}\n")
    pairs = exact_pairs(tmp_path, "train")
    assert next(pairs) == pair
    with pytest.raises(InputError, match=r"exact\.jsonl:2: the line is damaged"):
        next(pairs)


def test_a_folder_of_version_1_gives_its_raw_text(tmp_path):
    shutil.unpack_archive(ROOT / "tests/workflows/dialog/version-1.zip", tmp_path)
    pairs = list(exact_pairs(tmp_path / "data", "test"))
    assert [pair.query for pair in pairs] == read_lines(tmp_path / "data/test.raw.query")
    assert [pair.response for pair in pairs] == read_lines(tmp_path / "data/test.raw.response")
    with pytest.raises(InputError, match="only its tokens"):
        exact_pairs(tmp_path, "test")


def test_the_system_turn_outlasts_other_earlier_turns():
    context = (Turn("system", "s"), *alternating("abc"))
    assert [turn.role for turn in context] == ["system", "user", "assistant", "user"]
    kept = ["".join(turn.content for turn in recent(context, count)) for count in range(5)]
    assert kept == ["c", "sbc", "sabc", "sabc", "sabc"]
