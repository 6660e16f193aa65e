"""The manual's commands, as typed."""

from commands import blocks, run_as_typed
from toy_dialog import toy_pairs, write_table


def test_the_dialogue_commands_and_the_api_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "pairs.tsv", toy_pairs())
    run_as_typed(blocks("docs/guides/dialogue.md", "bash")[0])
    assert len((tmp_path / "kept.tsv").read_text().splitlines()) == 1 + 240

    capsys.readouterr()
    exec(blocks("docs/reference/python.md", "python")[0], {})
    assert 0 < float(capsys.readouterr().out.split()[-2]) < 1
