"""Tuning and searching, through fairseq's commands."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from clir_search import LISTWISE, map_of, search
from commands import fairseq, mlcl, mlcl_error

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.candidates.weights import read_weights
from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.workflows.clir.search.loading import load_model


def parameters(path):
    state = torch.load(path)["model"]
    return torch.cat([state["shift"], state["importance"]])


def test_tuning_beats_the_baseline_and_the_grown_lexicon_finds_new_words(shop, tuned, tmp_path):
    baseline = map_of(shop, tmp_path)
    assert map_of(shop, tmp_path, "--posterior") > baseline
    assert map_of(shop, tmp_path, "--model", tuned.ramp) > baseline + 0.2
    assert map_of(shop, tmp_path, "--model", tuned.listwise) > 0.95
    assert "pliers" not in Retriever(shop.data, tuned.ramp).weighted_words("Zange")
    found = Retriever(shop.data, tuned.listwise).search("Zange aus Holz, klein", depth=1)
    assert found[0][0] == "pliers-wood-small"


@pytest.mark.parametrize("name", ["ramp", "listwise"])
def test_validation_reports_the_map_of_a_real_search(shop, tuned, tmp_path, name):
    path = getattr(tuned, name)
    validated = torch.load(path)["extra_state"]["val_loss"]
    assert validated == pytest.approx(
        map_of(shop, tmp_path, "--model", path, split="dev"), abs=1e-5
    )


def test_freezing_keeps_the_dense_weights(shop, tuned):
    untuned = read_weights([shop.candidates / "weights"]).values
    frozen, free = (load_model(path).weights.values for path in (tuned.ramp, tuned.listwise))
    assert {name: frozen[name] for name in untuned} == untuned
    assert free["Forward"] != untuned["Forward"]


def test_every_route_to_a_query_gives_the_same_results(shop, tuned, tmp_path):
    model = ["--model", tuned.listwise, "--depth", 5]
    stored = search(shop, *model).splitlines()
    assert (
        search(shop, *model, "--candidates", shop.candidates / "test.candidates").splitlines()
        == stored
    )
    key = stored[0].split()[0]
    typed = search(shop, *model, "--query", read_collection(shop.collection).queries[key])
    assert [line.split()[2] for line in typed.splitlines()] == [s.split()[2] for s in stored[:5]]


def test_redecoding_reaches_words_that_the_stored_lattices_lost(shop, tuned, tmp_path):
    candidates, data = tmp_path / "narrow", tmp_path / "data"
    options = ["--out", candidates, "--query-lang", "de", "--width", 1]
    mlcl("clir", "lattices", shop.root / "queries", *shop.parallel, "--no-mix", *options)
    options = ["--candidates", candidates, "--out", data, "--query-lang", "de"]
    mlcl("clir", "prepare", shop.collection, *options)
    narrow = type(shop)(data=data, collection=shop.collection)
    rescored = map_of(narrow, tmp_path, "--model", tuned.ramp)
    assert map_of(narrow, tmp_path, "--model", tuned.ramp, "--redecode") > rescored + 0.2


def test_generate_prints_rescored_translations_in_shards(shop, tuned):
    def generate(*options):
        printed = fairseq(
            *("generate", shop.data, "--task", "clir_tuning", "--path", tuned.ramp),
            *("--batch-size", 8, "--nbest", 2, *options),
        )
        found = defaultdict(list)
        for number, text in re.findall(r"^H-(\d+)\t\S+\t(.*)", printed, re.MULTILINE):
            found[int(number)].append(text)
        return found

    whole, split = generate(), PreparedData(shop.data).split("test")
    nuts = [n for n, sentences in enumerate(split.sentences) if "Mutter" in " ".join(sentences)]
    assert nuts and all("nut" in whole[n][0].split() for n in nuts)
    assert [len(set(whole[n])) for n in range(len(split))] == [2] * len(split)
    shards = [generate("--distributed-world-size", 2, "--distributed-rank", r) for r in (0, 1)]
    assert shards[0] | shards[1] == whole
    assert len(shards[0]) == len(shards[1]) == len(whole) / 2


def test_resuming_gives_the_parameters_of_an_unbroken_run(shop, tools, tmp_path):
    options = [*LISTWISE, "--average-updates", 5, "--learn-count-power"]
    for name, stops in (("straight", [4]), ("resumed", [2, 4])):
        for updates in stops:
            tools.train(shop.data, tmp_path / name, *options, "--max-update", updates)
    straight, resumed = (tmp_path / n / "checkpoint_last.pt" for n in ("straight", "resumed"))
    assert parameters(straight).any() and torch.equal(parameters(straight), parameters(resumed))
    assert load_model(straight) == load_model(resumed)


def test_the_model_that_searches_is_a_running_mean_of_the_updates(shop, tools, tmp_path):
    options = [*LISTWISE, "--save-interval-updates", 1, "--batch-size", 4, "--update-freq", 2]
    tools.train(shop.data, tmp_path / "each", *options, "--max-update", 7)
    tools.train(shop.data, tmp_path / "mean", *options, "--max-update", 7, "--average-updates", 2)
    steps = [load_model(tmp_path / f"each/checkpoint_1_{n}.pt").log_scale for n in range(1, 7)]
    expected = 0
    for step, window in zip(steps, [1, 1.25, 1.5, 1.75, 2, 2], strict=True):
        expected += (step - expected) / window
    assert expected != pytest.approx(steps[-1])
    assert load_model(tmp_path / "mean/checkpoint_last.pt").log_scale == pytest.approx(expected)
    with pytest.raises(InputError, match="--average-updates is 0"):
        tools.train(shop.data, tmp_path / "none", *LISTWISE, "--average-updates", 0)


def test_a_repeated_word_weighs_its_count_to_the_learned_power(tmp_path, tiny, tools):
    """Repeats mislead here: the word that is said once is the one that matters."""
    documents = {"a": "dog", "b": "cat", "c": "cow"}
    translations = ["dog cat cat cat", "cat cow cow cow", "cow dog dog dog"]
    tiny(documents, translations, "--no-grow", qrels=["q0 0 a 1", "q1 0 b 1", "q2 0 c 1"])
    tools.binarise(data := tmp_path / "data")
    tools.train(data, tmp_path / "m", *LISTWISE, "--learn-count-power", "--max-epoch", 3)
    power = load_model(path := tmp_path / "m/checkpoint_last.pt").scoring.count_power
    retriever = Retriever(data, path)
    once, thrice = (retriever.search("", translation="dog " * n)[0][1] for n in (1, 3))
    assert power < 0.9 and thrice / once == pytest.approx(3**power)


def test_two_workers_give_the_update_of_one_with_twice_the_batch(shop, tools, tmp_path):
    common = [*LISTWISE, "--max-update", 3, "--curriculum", 9, "--optimizer", "sgd", "--lr", 1]
    one = tools.train(shop.data, tmp_path / "one", *common, "--batch-size", 16)
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2),
        *("--local-addr", "127.0.0.1", Path(sys.executable).with_name("fairseq-train"), shop.data),
        *("--user-dir", "mlcl_plugins", "--task", "clir_tuning", "--arch", "clir_linear", *common),
        "--cpu",  # with fairseq's default backends
        *("--distributed-world-size", 2, "--batch-size", 8, "--save-dir", tmp_path / "two"),
        *("--best-checkpoint-metric", "map", "--maximize-best-checkpoint-metric"),
    ]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    two = tmp_path / "two" / "checkpoint_best.pt"
    assert parameters(one).abs().max() > 0.01
    assert torch.allclose(parameters(one), parameters(two), atol=1e-6)
    validated = [torch.load(path)["extra_state"]["val_loss"] for path in (one, two)]
    assert validated[0] == pytest.approx(validated[1], abs=1e-4)


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_gradients_follow_the_models_precision(shop, precision):
    from mlcl_plugins.criterions.retrieval import ListwiseRetrieval, ListwiseRetrievalConfig
    from mlcl_plugins.models.clir_linear import ClirLinear, ClirLinearConfig
    from mlcl_plugins.tasks.clir_tuning import ClirTuningConfig, ClirTuningTask

    task = ClirTuningTask(ClirTuningConfig(data=str(shop.data)))
    task.load_dataset("train")
    sample = task.dataset("train").collater([0, 1, 2])
    models = [
        ClirLinear(ClirLinearConfig(), task).to(dtype) for dtype in (torch.float32, precision)
    ]
    for model in models:
        ListwiseRetrieval(ListwiseRetrievalConfig(), task)(model, sample)[0].backward()
    full, reduced = (model.shift.grad for model in models)
    assert full.any() and reduced.dtype == precision
    assert torch.allclose(reduced.float(), full, rtol=0.01, atol=1e-6)


def test_dev_and_test_judgements_never_feed_the_lexicon(shop, tmp_path, write):
    collection = read_collection(shop.collection)
    for name in ("corpus.jsonl", "queries.jsonl"):
        write(f"c/{name}", (shop.collection / name).read_text(encoding="utf-8"))
    train = collection.splits["train"]
    write("c/qrels/train.tsv", *(f"{q}\t{d}\t{g}" for q in train for d, g in train[q].items()))
    # The test judgements are gone. Dev needs some, so it gets wrong ones.
    write("c/qrels/dev.tsv", *(f"{q}\tnut-steel-small\t1" for q in collection.splits["dev"]))
    options = ["--candidates", shop.candidates, "--out", tmp_path / "data", "--query-lang", "de"]
    mlcl("clir", "prepare", tmp_path / "c", *options)
    grown = PreparedData(tmp_path / "data").grown_lexicon()
    assert grown == PreparedData(shop.data).grown_lexicon()
    assert "pliers" in [word for word, *_ in json.loads(grown)["entries"]["zang"]]


def test_a_tuning_query_never_sees_entries_grown_from_itself(tmp_path, tiny):
    qrels = ["q0 0 a 1", "q1 0 b 1", "q2 0 b 1"]
    tiny({"a": "cat", "b": "dog"}, ["x"] * 3, qrels=qrels, sources=["katze", "hund", "hund"])
    data = PreparedData(tmp_path / "data")

    def words(split):
        return [data.names.text(f.symbols[f.symbols > 0]) for f in data.split(split).grown]

    assert (words("train"), words("dev")) == (["", "dog", "dog"], ["cat", "dog", "dog"])


def test_listwise_on_a_folder_of_hypergraphs_with_a_gap(tmp_path, tiny, tools, write):
    edges = [
        {"feats": ["f", f], "rule": f"[X] ||| hund ||| {e}"} for e, f in (("cat", 0), ("dog", -1))
    ]
    forest = json.dumps({"edges": edges, "node": {"in_edges": [0, 1]}})

    def prepare(*arguments):
        for split in ("train", "dev", "test"):
            (tmp_path / f"t/{split}.candidates").unlink()
            write(f"t/{split}.candidates/1.json", forest)
        return mlcl(*arguments)

    options = ["--weights", write("w", "f 1"), "--no-grow"]
    prepared = tiny({"a": "dog", "b": "cat"}, ["", ""], *options, run=prepare)
    assert "1 of 2 sentences have no translation" in prepared.stderr
    tools.binarise(tmp_path / "data")
    model = tools.train(tmp_path / "data", tmp_path / "m", *LISTWISE, "--max-epoch", 2, "--lr", 1)
    runs = [mlcl("clir", "search", tmp_path / "data", *o).stdout for o in ([], ["--model", model])]
    assert [run.split()[:3] for run in runs] == [["q1", "Q0", "b"], ["q1", "Q0", "a"]]


def test_mismatched_things_are_refused(shop, tuned, tmp_path, tiny, tools):
    tiny({"a": "dog"}, ["dog"], "--no-grow", "--doc-lang", "fr")
    data = tmp_path / "data"
    assert "--doc-lang" in mlcl_error("clir", "search", data, "--model", tuned.ramp)
    assert "overwrite" in mlcl_error("clir", "search", data, "--out", data / "names.json")
    assert "no embedded translator" in mlcl_error("clir", "search", data, "--redecode")
    assert "mlcl clir prepare" in mlcl_error("clir", "search", tmp_path)
    with pytest.raises(InputError, match="fairseq-preprocess"):
        tools.train(data, tmp_path / "m", *LISTWISE)
    with pytest.raises(InputError, match="--no-grow"):
        tools.train(data, tmp_path / "m", *LISTWISE, "--grown-lexicon")


def test_function_words_grow_no_translations(shop):
    grown = json.loads((shop.data / "grown.json").read_text())["entries"]
    assert "zang" in grown and not {"aus", "ich"} & grown.keys()
