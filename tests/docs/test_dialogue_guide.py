"""The manual's commands, as typed."""

from commands import blocks, run_as_typed
from toy_dialog import toy_pairs, write_table
from toy_pretrained import save_tiny_model

from mlcl_plugins.api import Responder


def test_the_dialogue_commands_and_the_api_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "pairs.tsv", toy_pairs())
    run_as_typed(blocks("docs/guides/dialogue.md", "bash")[0])
    # A quarter of the answers would do for any query, which leaves --keep 0.8 nothing to drop.
    rows = (tmp_path / "pairs.tsv").read_text().splitlines()
    sound = [row for row in rows if not row.endswith("i don't know")]
    assert (tmp_path / "kept.tsv").read_text().splitlines() == sound

    capsys.readouterr()
    exec(blocks("docs/reference/python.md", "python")[0], {})
    assert 0 < float(capsys.readouterr().out.split()[-2]) < 1


def test_the_pretrained_commands_and_the_exported_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "pairs.tsv", toy_pairs()[:60])
    base, page = save_tiny_model(tmp_path / "base"), "docs/guides/pretrained.md"
    run_as_typed(blocks(page, "bash")[0].replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(base)))

    capsys.readouterr()
    exec(blocks(page, "python")[0], {})
    expected = Responder("model/checkpoint_last.pt").respond(["My dog died."])
    assert [capsys.readouterr().out.strip()] == expected
