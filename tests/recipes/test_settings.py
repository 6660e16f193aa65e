import subprocess
import sys
from pathlib import Path

import pytest

from mlcl_plugins.cli.recipes import parse
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.workflows.recipes import settings

FILE = Path(__file__)


@pytest.mark.parametrize(
    "kind", [settings.DialogSettings, settings.CompareSettings, settings.SearchSettings]
)
def test_python_and_the_command_line_have_the_same_defaults(kind):
    assert parse(kind.recipe, ["source", "run"]) == (kind(Path("source")), Path("run"))


@pytest.mark.parametrize(
    ("options", "is_mixed"),
    [
        ("", True),
        ("--parallel a b", True),
        ("--parallel a b --mix", True),
        ("--parallel a b --no-mix", False),
        ("--candidates c", False),
        ("--candidates c --mix", True),
        ("--candidates c --parallel a b", True),
    ],
)
def test_all_is_mixed_but_candidates_alone(options, is_mixed):
    assert (
        parse("clir", ["collection", "run", *options.split()])[0].languages()[0].is_mixed()
        == is_mixed
    )


def test_no_mix_refuses_what_only_a_mixture_reads():
    refused = settings.SearchSettings(FILE, parallel=[(FILE, FILE)], dictionary=[FILE], mix=False)
    with pytest.raises(InputError, match="--no-mix takes"):
        refused.check()


def test_the_retrieval_recipe_needs_neither_click_nor_torch_until_it_tunes():
    code = "import sys, mlcl_plugins.workflows.recipes.clir; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "fairseq", "mlcl_plugins.cli"} & set(loaded)
