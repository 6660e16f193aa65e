"""The folder of queries for a translator."""

from clir_fixtures import SAMPLE
from commands import mlcl, mlcl_error

from mlcl_plugins.clir.search.collection import read_collection, read_qrels
from mlcl_plugins.files.staging import staged


def test_writing_queries_again_never_misaligns_their_translations(write, tmp_path):
    command = ["clir", "queries", write("q.tsv", "a\tHund!", "b\tKatze"), "--out", tmp_path / "t"]
    mlcl(*command)
    write("t/test.candidates", "dog", "cat")
    tokenised = write("t/test.source", "hund !", "katze")
    mlcl(*command)
    for changed in (["b\tKatze", "a\tHund!"], ["a\tMaus", "b\tKatze"]):
        write("q.tsv", *changed)
        assert "translates other sentences" in mlcl_error(*command)
    assert tokenised.read_text() == "hund !\nkatze\n"
    assert (tmp_path / "t/test.ids").read_text() == "a\nb\n"


def test_each_splits_judgements_are_written(shop):
    dev = read_collection(shop.collection).splits["dev"]
    assert read_qrels(shop.root / "queries" / "dev.qrels") == dev


def test_a_second_writer_of_queries_is_refused_and_other_splits_stay(write, tmp_path):
    out = tmp_path / "queries"
    mlcl("clir", "queries", SAMPLE / "collection", "--out", out)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    again = ["clir", "queries", write("new.tsv", "id\ttext\nn1\tZange\n"), "--out", out]
    with staged(out):
        assert "another process is writing" in mlcl_error(*again)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
    mlcl(*again)
    assert (out / "test.source").read_text() == "Zange\n"
    assert (out / "train.source").read_bytes() == before["train.source"]
