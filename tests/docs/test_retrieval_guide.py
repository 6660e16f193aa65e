"""The retrieval manual's commands, as typed."""

import json

from commands import ROOT, blocks, run_as_typed


def test_the_retrieval_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for guide in ("retrieval", "sources", "translators", "production"):
        for block in blocks(f"docs/guides/{guide}.md", "bash"):
            if "--engine" not in block:  # tests/clir/serving runs that on a real one
                run_as_typed(block)
    systems = json.loads((tmp_path / "runs/demo-clir/metrics.json").read_text())["systems"]
    assert systems["listwise-grown"]["test"]["map"] > 0.99 > systems["baseline"]["test"]["map"]

    names = {}
    for block in blocks("docs/reference/python.md", "python")[1:]:
        exec(block, names)
    assert capsys.readouterr().out.startswith("de Steel pliers\nThey cut wire. tools\n")
    assert list(names["results"].docno) == ["p1"] and "plier" in names["translated"].query_toks[0]
    assert all(document.startswith("pliers") for document, _ in names["hits"])
