"""Files of earlier releases, of later ones, and damaged ones."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from commands import mlcl, mlcl_error

from mlcl_plugins.api import Retriever


@pytest.fixture
def version_1(tmp_path):
    """What the first release wrote for a collection of three words. Never regenerate it."""
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), tmp_path)
    return tmp_path


def test_files_of_version_1_still_open(version_1, inspect):
    retriever = Retriever(version_1 / "data", version_1 / "model.pt")
    assert [key for key, _ in retriever.search("Mutter")] == ["nut", "mother"]
    assert [key for key, _ in Retriever(version_1 / "data").search("Mutter")] == ["mother"]
    stored = mlcl("clir", "search", version_1 / "data", "--model", version_1 / "model.pt")
    assert stored.stdout.split()[:3] == ["q3", "Q0", "nut"]
    packed = version_1 / "dev.candidates"
    assert inspect(packed)[0]["derivations"] == 4


@pytest.mark.parametrize(
    "part", ["data", "data/index", "data/translator", "dev.candidates", "model.pt"]
)
def test_a_newer_version_is_refused(version_1, part):
    if part == "model.pt":
        state = torch.load(version_1 / part)
        state["task_state"]["format_version"] = 99
        torch.save(state, version_1 / part)
    else:
        manifest = version_1 / part / "mlcl.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    search = ["search", version_1 / "data", "--model", version_1 / "model.pt", "--query", "Mutter"]
    arguments = ["inspect", version_1 / part] if part == "dev.candidates" else search
    assert "format version 99" in mlcl_error("clir", *arguments)


@pytest.mark.parametrize("part", ["index/by_term.values", "valid.forests/symbols", "names.json"])
def test_a_file_cut_short_is_named(version_1, part):
    data = version_1 / "data"
    (data / part).write_bytes((data / part).read_bytes()[:-4])
    assert f"{part} is missing or damaged" in mlcl_error("clir", "search", data, "--split", "dev")


def test_files_with_a_learned_scoring_still_open(tmp_path):
    """Never regenerate the fixture. Both documents have the word, and one has it in its title."""
    shutil.unpack_archive(Path(__file__).with_name("scoring.zip"), tmp_path)
    found = Retriever(tmp_path / "bundle").search("Zange")
    assert [key for key, _ in found] == ["pliers", "box"]
    assert Retriever(tmp_path / "data", tmp_path / "model.pt").search("Zange") == found
    assert "title^" in json.dumps(Retriever(tmp_path / "bundle").engine_query("Zange"))
