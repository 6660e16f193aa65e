"""The commands of the guide to tuning without judgements, as typed."""

import pytest
from commands import ROOT, blocks, run_as_typed

from mlcl_plugins.api import Retriever
from mlcl_plugins.files.reading import read_json

ALONE, LOG, CLICKS, STEPS = blocks("docs/guides/no-judgements.md", "bash")


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")


def best_hit(run, query):
    return Retriever(f"runs/{run}/data", f"runs/{run}/model.pt").search(query, depth=1)[0][0]


def test_documents_alone_and_then_clicks():
    run_as_typed(ALONE)
    assert list(read_json("runs/shop/metrics.json")["labels"]["train"]) == ["made"]
    run_as_typed(CLICKS)
    assert read_json("runs/shop/metrics.json")["model_labelled"] == []
    assert best_hit("shop", "Mutter aus Stahl, klein") == "nut-steel-small"
    run_as_typed(STEPS)


def test_the_demo(pretrained):
    demo = (ROOT / "Makefile").read_text().partition("demo-clir: $(INSTALLED)")[2]
    assert demo.partition("\n\n")[0].split() == LOG.split()
    run_as_typed(LOG)
    assert read_json("runs/demo-clir/metrics.json")["chosen"].startswith("listwise")
    assert best_hit("demo-clir", "Zange aus Stahl").startswith("pliers-steel")
