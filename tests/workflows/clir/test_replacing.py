"""A bundle that is replaced while it is searched, and a query that waits for the encoder."""

import json
import multiprocessing
import random
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from commands import mlcl, mlcl_error
from fastapi.testclient import TestClient
from serving_fixtures import untuned_bundle

from mlcl_plugins.api import InputError, Retriever
from mlcl_plugins.clir.serving import finders, snapshot
from mlcl_plugins.clir.translators.mixture import neighbours
from mlcl_plugins.files.ownership import files_in
from mlcl_plugins.text.encoder_process import EncoderProcess
from mlcl_plugins.workflows.clir.search.loading import open_search_box
from mlcl_plugins.workflows.clir.service import app, live
from mlcl_plugins.workflows.clir.translation import mixing

QUERY = "kleine Zange aus Stahl"


@pytest.fixture(scope="module")
def other(bundle, shop, tmp_path_factory):
    """The same documents in reverse, so that most files keep their size."""
    root = tmp_path_factory.mktemp("other")
    lines = (shop.collection / "corpus.jsonl").read_text("utf-8").splitlines()
    reverse = "\n".join(reversed(lines)).replace("pliers-", "PLIERS-")
    (root / "corpus.jsonl").write_text(reverse, "utf-8")
    mlcl("clir", "bundle", bundle, "--documents", root / "corpus.jsonl", "--out", root / "bundle")
    return root / "bundle"


@pytest.fixture
def served(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("mlcl_plugins.clir.serving.snapshot._PAUSE_SECONDS", 0)
    monkeypatch.setattr(live, "_freeze_heap", lambda: None)
    return shutil.copytree(bundle, tmp_path / "served")


def serve(folder):
    return live.LiveBundle(folder, lambda: open_search_box(folder))


def test_a_retriever_keeps_its_bundle_and_leaves_no_copy(bundle, served, other, monkeypatch):
    (scratch := served.with_name("scratch")).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    expected = Retriever(bundle).answer(QUERY, explain=True)
    copied_over, emptied = Retriever(served), Retriever(served)
    assert not any(scratch.iterdir())
    shutil.copytree(other, served, dirs_exist_ok=True)
    assert copied_over.answer(QUERY, explain=True) == expected
    assert Retriever(served).answer(QUERY, explain=True) != expected
    for name in files_in(served):
        (served / name).write_bytes(b"")
    assert emptied.answer(QUERY, explain=True) == expected


@pytest.mark.parametrize("seed", range(2))
def test_a_copy_is_served_only_once_it_is_whole(bundle, served, other, seed, capsys):
    old, new = (open_search_box(folder).answer(QUERY, depth=5) for folder in (bundle, other))
    names = [n for n in files_in(other) if (other / n).read_bytes() != (served / n).read_bytes()]
    random.Random(seed).shuffle(names)
    service = serve(served)
    for name in names:
        content = (other / name).read_bytes()
        for written in (content[: len(content) // 2], content):
            assert service.box.answer(QUERY, depth=5) == old
            (served / name).write_bytes(written)
            service.refresh()
    assert service.box.answer(QUERY, depth=5) == new != old
    said = capsys.readouterr().err
    assert "the old bundle is still served" in said and said.count("Serving the new") == 1


def test_a_mix_of_two_bundles_does_not_open(served, other):
    shutil.copy(other / "index" / "sorted_ids", served / "index")
    with pytest.raises(InputError, match=f"{served}/index/sorted_ids .* another bundle"):
        Retriever(served)
    assert "another bundle" in mlcl_error("clir", "search", served, "--query", QUERY)
    again = served.with_name("again")
    assert "another bundle" in mlcl_error("clir", "bundle", served, "--out", again)


def test_one_query_does_not_copy_a_large_bundle_and_checks_it_once(served, other, monkeypatch):
    search = ["clir", "search", served, "--query", QUERY]
    expected = mlcl(*search).stdout
    monkeypatch.setenv("XDG_CACHE_HOME", str(served.with_name("cache")))
    monkeypatch.setattr(snapshot, "_LARGE_BYTES", 0)
    monkeypatch.setattr(snapshot, "_copy_file", None)
    mlcl(*search)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "_checksum", None)
        assert mlcl(*search).stdout == expected

        def replace_a_file(*_, **__):
            shutil.copy(other / "index" / "sorted_ids", served / "index")
            return []

        patch.setattr(finders.OwnIndex, "documents", replace_a_file)
        assert "is being replaced" in mlcl_error(*search)
    assert "another bundle" in mlcl_error(*search)


def test_a_log_inside_the_bundle_is_no_new_bundle(served):
    service = serve(served)
    box = service.box
    (served / "serve.log").write_text("Serving")
    service.refresh()
    assert service.box is box


def test_a_new_bundle_is_tried_again_after_a_passing_fault(served, other, monkeypatch):
    monkeypatch.setattr(live, "_RETRY_SECONDS", 0)
    service = serve(served)
    old = service.box
    shutil.rmtree(served / "index")
    shutil.copytree(other, served, dirs_exist_ok=True, ignore=shutil.ignore_patterns("index"))
    (served / "index").symlink_to(other / "index")
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(served / "absent"))
        service.refresh()
    assert service.box is old
    service.refresh()
    assert service.box.answer(QUERY, depth=1)["hits"][0]["id"].startswith("PLIERS")


def test_a_bundle_without_checksums_is_served_from_the_start_only(served, tmp_path, capsys):
    shutil.unpack_archive(Path(__file__).with_name("bundle-1.zip"), tmp_path)
    assert "checksums" not in json.loads((tmp_path / "mixed" / "mlcl.json").read_text())
    first = serve(tmp_path / "mixed")
    assert first.box.answer("Zange", depth=1)["hits"][0]["id"] == "pliers"
    service = serve(served)
    box = service.box
    for step in (shutil.rmtree, lambda folder: shutil.copytree(tmp_path / "mixed", folder)):
        step(served)
        service.refresh()
        assert service.box is box
    said = capsys.readouterr().err
    assert "needs a bundle" in said and "has no checksums" in said


def test_a_known_query_does_not_wait_for_the_encoder(shop, write, tmp_path, monkeypatch):
    entered, release, batches = threading.Event(), threading.Event(), []

    def encode(words, role="query"):
        batches.append(len(words))
        if "xylophon" in words:
            entered.set()
            assert release.wait(60)
        return np.ones((len(words), 4), np.float32) / 2

    for module in (mixing, neighbours):
        monkeypatch.setattr(module, "SentenceEncoder", lambda *_, **__: encode)
    sources = ["--dictionary", write("d.tsv", "source\ttarget", "Zange\tpliers")]
    retriever = Retriever(untuned_bundle(shop.collection, tmp_path, *sources, "--encoder", "slow"))
    batches.clear()
    unknown = " ".join(f"qx{a}{b}" for a in "bcdfg" for b in "hjklmnpq")
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(retriever.answer, f"Xylophon {unknown}")
        assert entered.wait(60)
        assert retriever.answer("Zange")["hits"][0]["id"].startswith("pliers")
        assert not slow.done()
        release.set()
        slow.result()
    assert batches == [16, 16, 9]

    monkeypatch.setattr(app, "_REFUSAL_SECONDS", 0)
    monkeypatch.setattr(app, "MAX_UNKNOWN_WORDS", 40)
    box = open_search_box(tmp_path / "bundle")
    client = TestClient(app.make_app(lambda: box, None, ["testserver"]))
    refused = client.get("/search", params={"q": f"{unknown} qxzz"})
    assert refused.status_code == 422 and "over 40 words" in refused.json()["detail"]
    assert batches == [16, 16, 9]
    assert client.get("/search", params={"q": f"{unknown} {unknown} Zange"}).status_code == 200


def test_the_encoders_process_encodes_and_ends_with_its_owner(pretrained):
    before = set(multiprocessing.active_children())
    encoder = EncoderProcess(pretrained(neighbours.DEFAULT_ENCODER))
    dog, hund, spoon = encoder(["dog", "Hund", "spoon"])
    assert dog @ hund > dog @ spoon
    (process,) = set(multiprocessing.active_children()) - before
    del encoder
    process.join(120)
    assert process.exitcode == 0


def test_an_encoders_process_that_dies_is_named_and_started_again(tmp_path):
    before, encoder = set(multiprocessing.active_children()), EncoderProcess(str(tmp_path / "no"))
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(encoder, ["dog"])
        while not (started := set(multiprocessing.active_children()) - before):
            time.sleep(0.01)
        started.pop().kill()
        assert "stopped" in str(asked.exception(120))
    with pytest.raises(InputError, match="did not load"):
        encoder(["dog"])


def test_a_full_cache_keeps_the_words_of_a_running_query(tmp_path, monkeypatch):
    """Or it would encode them again while it holds the lock that known queries need."""
    encoded = []

    def encode(words):
        encoded.extend(words)
        return np.ones((len(words), 4), np.float32) / 2

    monkeypatch.setattr(neighbours, "SentenceEncoder", lambda _: encode)
    monkeypatch.setattr(neighbours, "_CACHED_WORDS", 4)
    neighbours.save_neighbours(tmp_path, encode, ["pliers"], {})
    near = neighbours.Neighbours(tmp_path, "counting")
    for words in ("abc", "de", "de"):
        near.encode_ahead(words)
    assert encoded == ["pliers", *"abcde"]
