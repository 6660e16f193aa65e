"""The tutorials, run outside the checkout from a built wheel. .ci/release installs it for real."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from commands import ROOT, blocks
from tutorials import follow, run, shows

from mlcl_plugins.api import Retriever
from mlcl_plugins.files.reading import read_json


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    ignored = shutil.ignore_patterns(".*", "runs", "build", "out", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("wheel") / "source", ignore=ignored)


@pytest.fixture(scope="module")
def installed(source):
    """The folder into which the wheel is unpacked."""
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(source.with_name("installed"))
    return source.with_name("installed")


@pytest.fixture
def environment(installed):
    programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": programs, "PYTHONPATH": str(installed)}


@pytest.fixture
def tutorial(environment, tmp_path):
    """Follows a tutorial, and gives back the folder that it worked in."""

    def followed(name):
        follow(ROOT / "docs" / "tutorials" / f"{name}.md", tmp_path, environment)
        return tmp_path

    return followed


def test_a_wheel_holds_the_hook_the_recipes_and_the_templates(source, installed):
    wanted = ["mlcl_hook.pth", "_mlcl_hook.py"]
    wanted += [f"mlcl_plugins/recipes/{path.name}" for path in (source / "recipes").iterdir()]
    wanted += [path.relative_to(source) for path in (source / "mlcl_plugins").rglob("*.*")]
    assert [name for name in wanted if not (installed / name).exists()] == []


def test_cleaning_a_log(tutorial, pretrained):
    folder = tutorial("clean-a-log")
    assert len((folder / "kept.jsonl").read_text().splitlines()) == 4
    assert "Whisk the eggs" in (folder / "report.html").read_text(encoding="utf-8")


def test_fine_tuning_a_model(tutorial, pretrained):
    report = read_json(tutorial("fine-tune-a-model") / "run" / "metrics.json")
    means = {name: score["mean"] for name, score in report["scores"].items()}
    assert means["untuned"] == 0 and 0.4 < means["plain"] < 0.75 and means["model"] >= 0.9


def test_searching_a_folder(tutorial):
    retriever = Retriever(tutorial("search-a-folder") / "run" / "bundle")
    assert "Shop" not in retriever.document("delivery.html")["text"]  # a word of its menu


def test_the_search_in_the_readme(environment, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands = blocks("README.md", "bash")[0].removeprefix("pip install .\n")
    assert shows(run(commands, tmp_path, environment), "1. ... [pliers-steel-...] ...")


@pytest.mark.parametrize(
    "promised, is_kept",
    [
        ("kept 5 of 12 (40.0%)\n...\n1 echo: ...", True),
        ("kept 6 of 12 (41.7%)", False),
        ("kept 5", False),
        ("1 echo: ...\nkept 5 ...", False),
    ],
)
def test_a_broken_promise_is_noticed(promised, is_kept):
    printed = "kept 5 of 12 (41.7%)\n   2  loop: it repeats\n   1  echo: it gives the query back\n"
    assert shows(printed, promised) == is_kept
