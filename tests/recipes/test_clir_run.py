"""The retrieval recipe as a whole."""

import json
import os
import re
import shutil

from commands import ROOT, recipe

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.search.collection import read_queries
from mlcl_plugins.clir.search.runs import read_run


def test_the_recipe_on_awkward_paths_and_again(shop, tmp_path):
    collection = shutil.copytree(shop.collection, tmp_path / "my $(collection)")
    run = tmp_path / "it's a run"

    arguments = [
        *("clir", collection, run, "--candidates", shop.candidates, "--query-lang=de"),
        *("--loss", "listwise", "--no-grow", "--epochs", "4", "--", "--lr", "0.5"),
    ]
    done = recipe(*arguments, preloaded=False)  # once as a user runs it, start-up and all
    assert done.returncode == 0, done.stderr
    metrics = json.loads((run / "metrics.json").read_text())
    baseline, chosen = (metrics["systems"][n]["test"] for n in ("baseline", metrics["chosen"]))
    assert chosen["map"] > baseline["map"] + 0.2 and chosen["p_map"] < 0.05
    assert len(read_run(run / "tuned.trec")) == 32
    assert (run / "translations.txt").read_text().count("\nH-") == 32
    query, ranking = next(iter(read_run(run / "tuned.trec").items()))
    text = read_queries(collection / "queries.jsonl")[query]
    (hit,) = Retriever(run / "bundle").answer(text, depth=1)["hits"]
    assert hit["id"] == next(iter(ranking)) and hit["title"]
    again = recipe(*arguments)
    assert again.returncode == 0 and "took" not in again.stderr


def test_other_columns_reach_every_table_and_a_repair_trains_nothing(tmp_path):
    sample = ROOT / "examples" / "clir"
    collection, run = shutil.copytree(sample / "collection", tmp_path / "shop"), tmp_path / "run"
    for name, column in (("queries", "wish"), ("corpus", "blurb")):
        table = collection / f"{name}.jsonl"
        table.write_text(table.read_text("utf-8").replace('"text":', f'"{column}":'), "utf-8")
    arguments = [
        *("clir", collection, run, "--column", "text=wish", "--column", "text=blurb"),
        *("--parallel", sample / "parallel.de", sample / "parallel.en", "--query-lang", "de"),
        *("--loss", "listwise", "--no-grow", "--epochs", "1", "--no-mix"),
    ]
    done = recipe(*arguments)
    assert done.returncode == 0 and "--column" not in done.stderr, done.stderr

    os.truncate(run / "data" / "train.source", 10)
    repaired = recipe(*arguments).stderr
    assert "[prepare] again, since data/train.source has changed" in repaired
    assert re.findall(r"\[(\w+)\] took", repaired) == ["prepare", "binarise"]


def test_a_file_named_test_is_never_trained_on(tmp_path):
    sample = ROOT / "examples" / "clir"
    collection, run = shutil.copytree(sample / "collection", tmp_path / "shop"), tmp_path / "run"
    (collection / "qrels").mkdir()
    (collection / "qrels.tsv").rename(collection / "qrels" / "test.tsv")
    options = ["--dictionary", sample / "dictionary.tsv", "--query-lang", "de", "--epochs", "1"]
    done = recipe("clir", collection, run, *options, "--no-grow")
    assert done.returncode == 0, done.stderr
    labels = json.loads((run / "metrics.json").read_text())["labels"]
    assert list(labels["train"]) == list(labels["dev"]) == ["made"]
    assert set(read_run(run / "tuned.trec")) == set(read_queries(collection / "queries.jsonl"))
