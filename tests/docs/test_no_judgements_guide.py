"""The commands of the guide to tuning without judgements, as typed."""

import subprocess

import pytest
from commands import ROOT, blocks, run_as_typed

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.search.collection import read_qrels
from mlcl_plugins.clir.search.runs import read_run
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


def test_a_log_overrules_no_entry_of_the_dictionary(pretrained):
    run_as_typed(LOG)
    for word, product in {"Bank": "bench", "Feder": "spring", "Rolle": "castor"}.items():
        assert best_hit("logged", word).startswith(product)
    assert not Retriever("runs/logged/bundle").search("bitte")


def test_the_demo_puts_the_best_product_first():
    demo = (ROOT / "Makefile").read_text().partition("demo-clir: $(INSTALLED)")[2]
    copying, _, options = demo.partition("\n\n")[0].partition("recipes/")
    subprocess.run(["sh", "-ec", copying], check=True)
    run_as_typed(f"recipes/{options}")
    metrics = read_json("runs/demo-clir/metrics.json")
    assert metrics["labels"]["test"] == {"judgements": 160}
    assert list(metrics["labels"]["train"]) == list(metrics["labels"]["dev"]) == ["made"]
    truth, run = read_qrels("runs/demo-shop/qrels/test.tsv"), read_run("runs/demo-clir/tuned.trec")
    right = sum(own.get(next(iter(run[query]))) == 2 for query, own in truth.items())
    print(f"The best product is first for {right} of {len(truth)} queries.")
    assert right >= 0.85 * len(truth)
