"""What is stored keeps the text version that made it. Never regenerate version-2.zip."""

import json
import re
import shutil
from pathlib import Path

import pytest
from commands import ROOT, mlcl
from toy_dialog import toy_pairs, write_table

from mlcl_plugins.api import Responder, Retriever
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.models.loading import load, load_scorer
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.tokenizer import Tokenizer


def manifest(folder):
    return json.loads((folder / "mlcl.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("lang", "text", "tokens"),
    [
        ("en", "도서관에 가요", "도 서 관 에 가 요"),
        ("ja", "とても天気", "と て も 天 気"),
        ("tr", "KAPI AÇIK MI", "kapi açik mi"),
        ("fa", "می\u200cروم", "می \u200c روم"),
    ],
)
def test_tokeniser_settings_without_a_version_keep_the_faults_of_version_1(lang, text, tokens):
    settings = {"lang": lang, "lowercase": True, "bpe_codes": None}
    assert Tokenizer.from_settings(settings).encode(text) == tokens
    assert Tokenizer.from_settings(settings).settings() == settings | {"version": 1}


@pytest.mark.parametrize(
    ("language", "text", "terms"),
    [
        ("en", "um\xadbrella", "um brella"),
        ("ko", "자전거를 샀다", "자전거를 샀다"),
        ("ja", "寺を建てた", "寺 を 建て た"),
        ("th", "แมวนอน", "แมวนอน"),
        ("tr", "KAPI", "kapi"),
    ],
)
def test_analyser_settings_without_a_version_keep_the_faults_of_version_1(language, text, terms):
    settings = {"language": language, "pretokenized": False, "stopwords": []}
    assert Analyser.from_settings(settings).terms(text) == terms.split()
    assert Analyser.from_settings(settings).settings() == settings | {"version": 1}


def test_no_code_opens_settings_as_if_they_were_new():
    for path in (ROOT / "mlcl_plugins").rglob("*.py"):
        assert not re.search(r"\b(Analyser|Tokenizer)\(\*\*", path.read_text("utf-8")), path


def test_an_unknown_version_is_refused():
    with pytest.raises(InputError, match="Upgrade"):
        Analyser.from_settings({"language": "en", "version": 99})


def test_new_work_has_the_newest_version(tmp_path, tiny):
    pairs = write_table(tmp_path / "pairs", toy_pairs())
    mlcl("dialog", "prepare", pairs, "--out", tmp_path / "chat")
    tiny({"a": "um\xadbrella"}, ["umbrella"])
    assert manifest(tmp_path / "chat")["tokenizer"]["version"] == 2
    assert len(Index(tmp_path / "data/index").query("umbrella").terms) == 1
    for folder in ("chat", "data", "data/index"):  # an mlcl that knows only version 1 refuses these
        assert manifest(tmp_path / folder)["format_version"] > 1


def test_files_of_version_2_still_open(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version-2.zip"), tmp_path)
    assert DialogFolder(tmp_path / "dialogue").tokenizer.encode("建てた") == "建て た"
    assert Responder(tmp_path / "generator.pt").respond(["1番の寺を建てた"]) == ["とても"]
    retriever = Retriever(tmp_path / "retrieval", tmp_path / "searcher.pt")
    assert retriever.search("赤かった")[0][0] == "a"
    assert retriever.search("青くない")[0][0] == "b"


def test_a_model_of_version_1_searches_a_new_index_with_a_warning(tmp_path, tiny, capsys):
    shutil.unpack_archive(ROOT / "tests/workflows/clir/version-1.zip", tmp_path / "old")
    tiny({"a": "a nut", "b": "a mother"}, ["nut"])
    retriever = Retriever(tmp_path / "data", tmp_path / "old/model.pt")
    assert retriever.search("Mutter", translation="nut")[0][0] == "a"
    assert "has text version 1" in capsys.readouterr().err


def test_a_calibrator_of_version_1_reads_new_data_with_a_warning(tmp_path, capsys):
    shutil.unpack_archive(ROOT / "tests/workflows/dialog/version-1.zip", tmp_path)
    task, _ = load(tmp_path / "model.pt", "contrastive_dialog")
    assert task.tokenizer.version == 1
    task.tokenizer = Tokenizer.from_settings(task.tokenizer.settings() | {"version": 2})
    load_scorer(tmp_path / "calibrator.pt", task)
    assert "has text version 1" in capsys.readouterr().err
