"""Bundles: what they hold, and searching with them."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import mlcl, mlcl_error
from serving_fixtures import untuned_bundle

from mlcl_plugins.api import InputError, Retriever
from mlcl_plugins.clir.search.runs import read_run
from mlcl_plugins.files.writing import RUN_KIND, claim_folder

QUERY = "kleine Zange aus Stahl"


def answer(bundle, text, *options):
    return json.loads(mlcl("clir", "search", bundle, "--query", text, "--json", *options).stdout)


def test_a_bundle_ranks_as_its_data_and_checkpoint_do(shop, tuned, bundle, tmp_path):
    queries = ["--queries", shop.collection / "queries.jsonl"]
    mlcl("clir", "search", shop.data, "--model", tuned.listwise, *queries, "--out", tmp_path / "a")
    mlcl("clir", "search", bundle, *queries, "--out", tmp_path / "b")
    expected, found = read_run(tmp_path / "a"), read_run(tmp_path / "b")
    assert found.keys() == expected.keys() and len(found) == 160
    assert all(found[query] == pytest.approx(expected[query], rel=1e-5) for query in found)


def test_it_can_be_moved_and_loads_no_heavy_library(shop, bundle, tmp_path):
    moved = shutil.copytree(bundle, tmp_path / "elsewhere")
    for path in filter(Path.is_file, moved.rglob("*")):
        assert path.suffix not in (".pt", ".pkl", ".py") and "by_document" not in path.name
        assert bytes(shop.root) not in path.read_bytes()
    script = f"""
import sys
from mlcl_plugins.api import Retriever
from mlcl_plugins.cli import main
main(["clir", "search", "elsewhere", "--query", {QUERY!r}], standalone_mode=False)
assert "numba" not in sys.modules
Retriever("elsewhere").search({QUERY!r})
assert not {{"torch", "fairseq", "transformers"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stderr == b"" and b" 1. Small steel pliers  [pliers-steel-small]" in done.stdout


def test_hits_are_readable_and_explained(bundle):
    found = answer(bundle, QUERY, "--explain", "--depth", 3)
    assert [(hit["id"], hit["score"]) for hit in found["hits"]] == Retriever(bundle).search(
        QUERY, depth=3
    )
    hit = found["hits"][0]
    assert [hit["title"][begin:end] for begin, end in hit["title_matches"]] == hit["title"].split()
    assert sum(reason["score"] for reason in hit["explanation"]) == pytest.approx(hit["score"])
    earned = {(each["source"], each["word"]) for each in hit["explanation"] if each["score"] > 0.5}
    assert earned >= {("kleine", "small"), ("zange", "pliers"), ("stahl", "steel")}
    sources = list(dict.fromkeys(term["source"] for term in found["terms"]))
    assert sources == [word for word in QUERY.lower().split() if word in sources]

    printed = mlcl("clir", "search", bundle, "--query", QUERY, "--query", "Xylophon", "--explain")
    reason = hit["explanation"][0]
    assert f"{reason['score']:+.2f}  {reason['source']} → {reason['word']}\n" in printed.stdout
    assert hit["snippet"] in printed.stdout and printed.stdout.count("]  ") == 10
    assert "== 2: Xylophon\nNo translation was found for 'xylophon'" in printed.stdout
    assert answer(bundle, "Zange \udcff")["hits"]  # a byte that is no text


def test_pages_of_hits_follow_each_other(bundle, shop):
    retriever = Retriever(bundle)
    hits = retriever.answer(QUERY, depth=1000, explain=True)["hits"]
    pages = (retriever.answer(QUERY, depth=7, offset=n, explain=True) for n in range(0, 250, 7))
    assert [hit for page in pages for hit in page["hits"]] == hits
    search = ["clir", "search", bundle, "--query", QUERY, "--offset"]
    assert f" 4. {hits[3]['title']}  [{hits[3]['id']}]" in mlcl(*search, 3).stdout
    assert "There are no further hits." in mlcl(*search, 500).stdout
    run = ["clir", "search", bundle, "--queries", shop.collection / "queries.jsonl"]
    assert "Leave out --offset" in mlcl_error(*run, "--offset", 3)
    with pytest.raises(InputError, match="offset is -1"):
        retriever.answer(QUERY, offset=-1)


def test_a_document_comes_back_whole(bundle, write, tmp_path):
    text = "Pliers.\n\n" + "  More text. " * 3000 + "End"
    record = json.dumps({"_id": "guide/my pliers.md", "title": "Guide", "text": text})
    mlcl("clir", "bundle", bundle, "--documents", write("d.jsonl", record), "--out", tmp_path / "b")
    retriever = Retriever(tmp_path / "b")
    (hit,) = retriever.answer("Zange")["hits"]
    expected = {"id": hit["id"], "title": "Guide", "text": text, "fields": {}}
    assert retriever.document(hit["id"]) == retriever.document("guide/my pliers.md") == expected
    for key in ("guide", "", "z" * 2000, "\udcff", hit["id"] + "x"):
        with pytest.raises(InputError, match="no document has the id"):
            retriever.document(key)


def test_a_pin_that_no_document_has_is_named(bundle, write):
    glossary = ["--glossary", write("g.tsv", "source\ttarget", "Zange\tforceps")]
    found = answer(bundle, "Zange aus Stahl Xylophon", *glossary)
    assert [(each["source"].lower(), each["word"]) for each in found["absent"]] == [
        ("zange", "forceps")
    ]
    printed = mlcl("clir", "search", bundle, "--query", "Zange", *glossary).stdout
    assert "→ forceps: no document has this word" in printed


def test_a_glossary_applies_without_bundling_again_or_is_built_in(bundle, write, tmp_path):
    glossary = ["--glossary", write("g.tsv", "source\ttarget", "Zange\tnut")]
    assert answer(bundle, "Zange", *glossary)["hits"][0]["id"].startswith("nut")
    exported = mlcl("clir", "export", bundle, "--format", "lucene", "--query", "Zange", *glossary)
    assert exported.stdout.startswith("1\tnut")
    mlcl("clir", "bundle", bundle, *glossary, "--out", tmp_path / "ruled")
    assert answer(tmp_path / "ruled", "Zange") == answer(bundle, "Zange", *glossary)


def test_new_documents_need_no_tuning_and_refit_a_mixture(shop, write, tmp_path):
    dictionary = write("d.tsv", "source\ttarget", "Zange\tpliers", "Zange\ttongs", "Harfe\tharp")
    bundle = untuned_bundle(shop.collection, tmp_path, "--dictionary", dictionary)
    documents = write("new.csv", "id,title,text", "t,Tongs,For the grill", "h,,A harp", "x,,tongs")
    mlcl("clir", "bundle", bundle, "--documents", documents, "--out", tmp_path / "new")
    before, after = (answer(folder, "Zange Harfe") for folder in (bundle, tmp_path / "new"))
    assert before["untranslated"] == ["harfe"] and before["terms"][0]["word"] == "pliers"
    assert after["untranslated"] == [] and after["terms"][0]["word"] == "tongs"
    assert {hit["id"]: hit["title"] for hit in after["hits"]} == {"t": "Tongs", "h": "", "x": ""}


def test_the_bm25_settings_reach_new_documents_and_the_engine(tiny, write, tmp_path):
    tiny({"a": "dog"}, ["dog"], "--bm25-k1", 2, "--bm25-b", 1)
    documents = write("new.tsv", "id\ttext", "long\tdog dog cat", "short\tcow")
    mlcl("clir", "bundle", tmp_path / "data", "--documents", documents, "--out", tmp_path / "b")
    ((_, score),) = Retriever(tmp_path / "b").search("Hund", translation="dog")
    assert score == pytest.approx(math.log(2) * 2 / (2 + 2 * 3 / 2))
    mapping = mlcl("clir", "export", tmp_path / "b", "--format", "opensearch-mapping").stdout
    similarity = json.loads(mapping)["settings"]["similarity"]["mlcl"]
    assert similarity == {"type": "BM25", "k1": 2, "b": 1}
    for flag, value in (("--bm25-k1", -1), ("--bm25-k1", "nan"), ("--bm25-b", 75)):
        assert f"{flag} is " in tiny({"a": "dog"}, ["dog"], flag, value, run=mlcl_error)


def test_without_an_index_it_gives_the_same_queries(bundle, tmp_path):
    small = tmp_path / "small"
    mlcl("clir", "bundle", bundle, "--no-index", "--out", small)
    assert not list(small.rglob("*.columns")) and not list(small.glob("texts.*"))
    query = Retriever(small).engine_query(QUERY, field="body")
    exported = mlcl(
        "clir", "export", bundle, "--format=elasticsearch", "--field=body", "--query", QUERY
    )
    assert json.loads(exported.stdout) == {"id": "1", **query}
    assert "--no-index. Give --engine" in mlcl_error("clir", "search", small, "--query", QUERY)
    assert "Give --documents" in mlcl_error("clir", "bundle", small, "--out", tmp_path / "again")


def test_outside_candidates_alone_need_the_translation(tiny, write, tmp_path):
    tiny({"d": "dog", "c": "cat"}, ["dog"])
    made = mlcl("clir", "bundle", tmp_path / "data", "--out", tmp_path / "b").stderr
    assert "needs the translation with each query" in made and "bare ids" in made
    search = ["clir", "search", tmp_path / "b", "--query", "Katze"]
    assert "Give --translation" in mlcl_error(*search)
    assert " 1. [c]" in mlcl(*search, "--translation", "cats").stdout
    assert mlcl(*search, "--candidates", write("c.txt", "cat")).stdout.startswith("1 Q0 c 1 ")
    with pytest.raises(InputError, match="needs the translation"):
        Retriever(tmp_path / "b").search("Katze")


@pytest.mark.parametrize(
    ("chosen", "expected"), [("ramp", ["nut", "mother"]), ("baseline", ["mother"])]
)
def test_a_run_of_version_1_gives_its_winner(tmp_path, write, chosen, expected):
    run = tmp_path / "run"
    claim_folder(run, kind=RUN_KIND)
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), run)
    assert "has no metrics.json" in mlcl_error("clir", "bundle", run, "--out", run / "bundle")
    write("run/metrics.json", json.dumps({"chosen": chosen}))
    mlcl("clir", "bundle", run, "--out", run / "bundle")
    assert [key for key, _ in Retriever(run / "bundle").search("Mutter")] == expected
    assert f"Give {run / 'bundle'}." in mlcl_error("clir", "search", run, "--query", "Mutter")


def test_a_run_lends_its_texts_only_while_they_are_of_its_documents(
    shop, tuned, bundle, write, tmp_path
):
    run, out = tmp_path / "run", ["--out", tmp_path / "out"]
    claim_folder(run, kind=RUN_KIND)
    for name, target in (("data", shop.data), ("model.pt", tuned.listwise)):
        (run / name).symlink_to(target)
    write("run/metrics.json", json.dumps({"chosen": "listwise-grown"}))
    shutil.copytree(bundle, run / "bundle")
    mlcl("clir", "bundle", run, *out)
    assert answer(tmp_path / "out", QUERY) == answer(bundle, QUERY)
    others = write("others.tsv", "id\ttext", "a\tpliers")
    mlcl("clir", "bundle", run, "--documents", others, "--out", run / "bundle")
    assert "bare ids" in mlcl("clir", "bundle", run, *out).stderr


def test_a_bundle_of_version_1_opens(tmp_path):
    """Never regenerate the fixture."""
    shutil.unpack_archive(Path(__file__).with_name("bundle-1.zip"), tmp_path)
    hits = answer(tmp_path / "embedded", "Mutter")["hits"]
    assert [(hit["id"], hit["title"]) for hit in hits] == [("nut", "Nut"), ("mother", "Mother")]
    assert answer(tmp_path / "mixed", "Zange")["hits"][0]["id"] == "pliers"


@pytest.mark.parametrize(
    "part", ["weights.records", "texts.records", "model.json", "index/by_term.values"]
)
def test_a_file_cut_short_is_named(bundle, tmp_path, part):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    (copy / part).write_bytes((copy / part).read_bytes()[:-4])
    assert f"{part} is missing or damaged" in mlcl_error("clir", "search", copy, "--query", QUERY)


def test_what_a_bundle_cannot_do_is_said(shop, tuned, bundle, tmp_path):
    for options, message in (
        ([bundle], "holds no queries"),
        ([bundle, "--query", "a", "--model", tuned.ramp], "its model built in"),
        ([bundle, "--query", "a", "--out", bundle / "model.json"], "would overwrite"),
    ):
        assert message in mlcl_error("clir", "search", *options)
    assert "would overwrite" in mlcl_error("clir", "bundle", bundle, "--out", bundle)
    assert "lies inside" in mlcl_error("clir", "bundle", bundle, "--out", bundle / "translator/x")
    assert "that mlcl made" in mlcl_error("clir", "bundle", bundle, "--out", shop.candidates)
    newer = shutil.copytree(bundle, tmp_path / "newer")
    manifest = json.loads((newer / "mlcl.json").read_text())
    (newer / "mlcl.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert "format version 99" in mlcl_error("clir", "search", newer, "--query", "a")
