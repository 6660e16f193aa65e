"""The manual's commands, as typed."""

import re
import shlex
from pathlib import Path
from string import Template

from commands import fairseq, mlcl
from toy_dialog import toy_pairs, write_table

DOCS = Path(__file__).parents[2] / "docs"


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)[1]


def test_the_dialogue_commands_and_the_api_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "pairs.tsv", toy_pairs())
    variables = {}
    for line in filter(None, block("dialog.md", "bash").replace("\\\n", "").splitlines()):
        program, *arguments = shlex.split(Template(line).substitute(variables))
        if "=" in program:
            variables.update([program.split("=")])
        elif program == "mlcl":
            mlcl(*arguments)
        else:
            fairseq(program.removeprefix("fairseq-"), *arguments)
    assert len((tmp_path / "kept.tsv").read_text().splitlines()) == 1 + 240

    capsys.readouterr()
    exec(block("api.md", "python"), {})
    assert 0 < float(capsys.readouterr().out.split()[-2]) < 1
