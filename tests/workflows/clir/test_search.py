"""Searching prepared data, from the command line and from Python."""

import gzip
import json
import shutil
import subprocess
import sys

import pytest
from clir_search import LISTWISE, search
from commands import mlcl, mlcl_error

from mlcl_plugins.api import Retriever

ANIMALS = {"1": "dog", "2": "cat"}


def test_commands_without_a_model_load_neither_torch_nor_fairseq(shop, tmp_path):
    commands = [
        ["clir", "inspect", shop.candidates / "dev.candidates"],
        ["clir", "prepare", shop.collection, "--candidates", shop.candidates, "--out", tmp_path],
        ["clir", "search", tmp_path, "--query", "Mutter"],
    ]
    script = (
        "import json, sys; from mlcl_plugins.cli import main\n"
        "for words in json.loads(sys.argv[1]): main(words, standalone_mode=False)\n"
        "assert not {'torch', 'fairseq'} & set(sys.modules)"
    )
    arguments = json.dumps(commands, default=str)
    subprocess.run([sys.executable, "-c", script, arguments], check=True, capture_output=True)


def test_another_translators_own_scores_count(shop, write):
    lines = (json.dumps({"id": 0, "text": t, "score": s}) for t, s in (("nut", -9), ("chain", -1)))
    options = ["--query", "Säge", "--candidates", write("c", *lines)]
    assert search(shop, *options).split()[2].startswith("chain")
    options[-1] = write("n", "0 ||| nut ||| X= -9 ||| -9", "0 ||| chain ||| X= -1 ||| -1")
    assert search(shop, *options).split()[2].startswith("chain")
    options[-1] = write("n", "0 ||| nut ||| X= -9", "0 ||| chain ||| X= -1")
    assert "no total score" in mlcl_error("clir", "search", shop.data, *options)


def test_gzipped_candidates_find_their_ids(tiny, tmp_path):
    def prepare(*arguments):
        for path in (tmp_path / "t").glob("*.candidates"):
            path.with_suffix(".candidates.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
        return mlcl(*arguments)

    tiny(ANIMALS, ["cat"], run=prepare)
    (tmp_path / "t/train.ids").write_text("other\n")
    source = tmp_path / "t/train.source"
    source.write_text("katze\n")
    command = [
        "clir",
        "search",
        tmp_path / "data",
        "--candidates",
        f"{tmp_path}/t/train.candidates.gz",
    ]
    assert mlcl(*command).stdout.split()[:3] == ["other", "Q0", "2"]
    assert "overwrite the input" in mlcl_error(*command, "--out", source)


def test_a_typed_query_has_no_self_match(tiny, tmp_path):
    tiny(ANIMALS, ["dog"], "--drop-self-matches")
    assert mlcl("clir", "search", tmp_path / "data", "--query", "dog").stdout.split()[2] == "1"


def test_training_does_not_resume_on_other_data(tuned, tiny, tools, tmp_path, capsys):
    tiny(ANIMALS, ["dog"])
    tools.binarise(tmp_path / "data")
    (tmp_path / "m").mkdir()
    shutil.copy(tuned.listwise, tmp_path / "m" / "checkpoint_last.pt")
    with pytest.raises(Exception, match="Cannot load") as caught:
        tools.train(tmp_path / "data", tmp_path / "m", *LISTWISE, "--max-epoch", 9)
    from mlcl_plugins._register import _report

    _report(sys.__excepthook__, caught.type, caught.value, caught.tb)
    assert capsys.readouterr().err.endswith("tuned on other data. Give another --save-dir.\n")


def test_the_untuned_posterior_query_can_be_deployed(shop):
    text = "Zange aus Stahl"
    best, posterior = (Retriever(shop.data, posterior=p) for p in (False, True))
    assert set(best.weighted_words(text)) < set(posterior.weighted_words(text))
    options = ["--query", text, "--posterior"]
    assert search(shop, *options).split()[2] == posterior.search(text)[0][0]
    exported = mlcl("clir", "export", "--format", "lucene", "--data", shop.data, *options).stdout
    assert [word.split("^")[0] for word in exported.split()[1:]] == [
        *posterior.weighted_words(text)
    ]
