"""Choosing a setting, and the report."""

import json
import shutil

from clir_search import LISTWISE, search
from commands import mlcl, mlcl_error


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
