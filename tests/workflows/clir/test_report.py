"""Choosing a setting, and the report."""

import json
import shutil
from collections import defaultdict

import pytest
from clir_search import LISTWISE, search
from commands import fairseq, mlcl, mlcl_error

from mlcl_plugins.api import read_forests
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.workflows.clir.evaluation.comparison import System


def test_the_report_escapes_text_and_a_tie_goes_to_the_baseline(tmp_path, tiny, tools):
    hostile = "<script>alert(1)</script>"
    tiny({"a": "dog", "b": "cat"}, [f"dog {hostile}"], sources=[hostile])
    tools.binarise(tmp_path / "data")
    model = tools.train(tmp_path / "data", tmp_path / "m", *LISTWISE, "--max-epoch", 1)
    mlcl("clir", "report", tmp_path / "data", model, "--out", tmp_path / "r")
    page = (tmp_path / "r/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page
    assert json.loads((tmp_path / "r/metrics.json").read_text())["chosen"] == "baseline"


def test_the_report_without_test_judgements(shop, tuned, tmp_path):
    data = shutil.copytree(shop.data, tmp_path / "data")
    ids, sentences, _ = json.loads((data / "test.json").read_text())
    (data / "test.json").write_text(json.dumps([ids, sentences, [{}] * len(ids)]))
    mlcl("clir", "report", data, tuned.ramp, tuned.listwise, "--out", tmp_path / "r")
    metrics = json.loads((tmp_path / "r/metrics.json").read_text())
    assert (metrics["chosen"], metrics["measured_on"]) == ("listwise", "dev")
    assert (tmp_path / "r/tuned.trec").read_text() == search(shop, "--model", tuned.listwise)


def test_the_report_leaves_a_users_folder_alone(shop, tuned, write):
    mine = write("mine/model.pt", "precious")
    assert "mlcl made" in mlcl_error("clir", "report", shop.data, tuned.ramp, "--out", mine.parent)
    assert mine.read_text() == "precious\n"


@pytest.mark.parametrize("winner", ["baseline", "posterior", "ramp", "ramp, redecoded", "listwise"])
def test_the_model_searches_as_the_setting_that_won(shop, tuned, tmp_path, monkeypatch, winner):
    monkeypatch.setattr(System, "dev_map", property(lambda system: system.name == winner))
    mlcl("clir", "report", shop.data, tuned.listwise, tuned.ramp, "--out", tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["chosen"] == winner
    model = tmp_path / "model.pt"
    assert search(shop, "--model", model) == (tmp_path / "tuned.trec").read_text()

    by_hand = {
        "baseline": [],
        "posterior": ["--posterior"],
        "ramp": [tuned.ramp],
        "ramp, redecoded": [tuned.ramp, "--redecode"],
        "listwise": [tuned.listwise],
    }
    for queries in ([], ["--query", "Zange aus Stahl"]):
        export = ["clir", "export", "--format", "lucene", "--data", shop.data, *queries]
        assert mlcl(*export, model).stdout == mlcl(*export, *by_hand[winner]).stdout
    if winner == "baseline":
        printed = fairseq("generate", shop.data, "--task", "clir_tuning", "--path", model)
        untuned = read_forests(
            shop.candidates / "test.candidates", weights=[shop.candidates / "weights"]
        )
        lines = (line.split("\t") for line in printed.splitlines() if line.startswith("H-"))
        by_query = defaultdict(list)
        for query, forest in zip(read_lines(shop.candidates / "test.ids"), untuned, strict=True):
            by_query[query].append(forest.best()[0][0])
        assert sorted(text for _, _, text in lines) == sorted(map(" ".join, by_query.values()))
