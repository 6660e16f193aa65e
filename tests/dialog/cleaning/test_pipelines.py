"""`clean_records` in other people's pipelines. The samples are model-written."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mlcl_plugins.api import InputError, clean_records

EXAMPLE = Path(__file__).parents[3] / "examples" / "dialog" / "clean_with_ray.py"
RECIPE = "Warm the pot, add a spoon of leaves for each cup, and pour on water that has just boiled."
ASKED = "How do I make a good pot of tea for my guests"
RECORDS = [
    {"prompt": ASKED, "completion": RECIPE},
    {"prompt": "Any jam?", "completion": "502 Bad Gateway"},
    {"prompt": "Any figs?", "completion": "Two."},
    {"prompt": f"{ASKED} please", "completion": RECIPE},
    {"prompt": ASKED, "completion": RECIPE.replace("just", "only just")},
    {"prompt": "any figs", "completion": "two"},
]
REASONS = [None, "error", None, "duplicate", "duplicate", "duplicate"]


def test_a_hugging_face_dataset():
    from datasets import Dataset

    verdicts = clean_records(Dataset.from_list(RECORDS), skip=["unfit"])
    assert [verdict.reason for verdict in verdicts] == REASONS
    assert [verdict.duplicate_of for verdict in verdicts] == [None, None, None, 0, 0, 2]


def test_a_malformed_record_is_named():
    assert clean_records([]) == []
    with pytest.raises(InputError, match=r"^records:2: 'messages' is not a list"):
        clean_records([RECORDS[0], {"messages": 3}])
    with pytest.raises(InputError, match="'ecco' is no reason"):
        clean_records(RECORDS, only=["ecco"])


def test_the_rules_import_no_torch(tmp_path):
    (tmp_path / "log").write_text("\n".join(map(json.dumps, RECORDS)))
    program = "import sys; sys.modules['torch'] = None; from mlcl_plugins.cli import main; main()"
    options = ["--skip", "unfit", "--out", "kept", "--rejected", "dropped", "--report", "page"]
    command = [sys.executable, "-c", program, "dialog", "clean", "log", *options]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert len((tmp_path / "kept").read_text().splitlines()) == 2
    with_a_judge = [word for word in command if word not in ("--skip", "unfit")]
    printed = subprocess.run(with_a_judge, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "needs torch" in printed and "--skip unfit" in printed


def test_ray_finds_duplicates_across_the_parts(tmp_path):
    (tmp_path / "log").mkdir()
    for number, part in enumerate((RECORDS[:3], RECORDS[3:])):
        (tmp_path / "log" / f"{number}.jsonl").write_text("\n".join(map(json.dumps, part)))
    # Ray must stay on this machine. Without a cluster's file it asks the clouds' metadata servers
    # where it is, and in cluster mode it finds its address by a route to a public one.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    local = os.environ | {
        "HOME": str(tmp_path),
        "RAY_ADDRESS": "local",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    command = [sys.executable, EXAMPLE, tmp_path / "log", tmp_path / "kept"]
    subprocess.run(command, env=local, check=True, timeout=300)
    lines = [
        line for part in (tmp_path / "kept").iterdir() for line in part.read_text().splitlines()
    ]
    assert sorted(json.loads(line)["prompt"][:3].lower() for line in lines) == ["any", "how"]
