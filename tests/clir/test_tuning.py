"""From parallel text to tuned search, through fairseq's commands."""

import json
import math
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import tantivy
import torch
from commands import fairseq, mlcl, mlcl_error

from mlcl_plugins._api_clir import Retriever, evaluate_runs, load_model, read_forests
from mlcl_plugins.clir._bigrams import learn_bigrams, log_probability
from mlcl_plugins.clir._collection import read_collection, read_texts
from mlcl_plugins.clir._data import PreparedData
from mlcl_plugins.clir._engines import elasticsearch_query, lucene_query
from mlcl_plugins.clir._lexicon import Texts, learn_lexicon
from mlcl_plugins.clir._runs import read_run
from mlcl_plugins.clir._weights import read_weights
from mlcl_plugins.text._errors import InputError

LISTWISE = ("--criterion", "listwise_retrieval")


def search(shop, *options):
    return mlcl("clir", "search", shop.data, *options).stdout


def map_of(shop, tmp_path, *options, split="test"):
    search(shop, "--split", split, "--out", tmp_path / "run", *options)
    qrels = read_collection(shop.collection).splits[split]
    return evaluate_runs(qrels, {"run": read_run(tmp_path / "run")})["run"]["map"]


def parameters(path):
    state = torch.load(path)["model"]
    return torch.cat([state["shift"], state["importance"]])


def test_the_lexicon_is_model_1():
    rng = np.random.default_rng(0)
    source, target = ([rng.integers(6, size=rng.integers(1, 6)) for _ in range(30)] for _ in "st")
    null = np.bincount(np.concatenate(target)) / len(np.concatenate(target))
    table = np.tile(null, (6, 1))
    for _ in range(5):
        counts, alone = np.zeros((6, 6)), np.zeros(6)
        for given, generated in zip(source, target, strict=True):
            for word in generated:
                shares = 0.8 * table[given, word] / len(given)
                total = shares.sum() + 0.2 * null[word]
                np.add.at(counts[:, word], given, shares / total)
                alone[word] += 0.2 * null[word] / total
        table, null = counts / counts.sum(axis=1, keepdims=True), alone / alone.sum()
    names = list("012345")
    lexicon = learn_lexicon(
        Texts.of(source), Texts.of(target), names, names, width=6, unaligned=0.2, diagonal=0
    )
    found = {(f, e): math.exp(p) for f, rows in lexicon.entries.items() for e, p, _, _ in rows}
    assert found == pytest.approx({(f, e): table[int(f), int(e)] for f, e in found}, rel=1e-3)
    assert len(found) == (table >= 0.002).sum()


def test_the_language_model_sums_to_one():
    model = learn_bigrams(Texts.of([[2, 3, 2], [3], [2, 2, 4]]), 5)
    for before in range(5):
        assert sum(math.exp(log_probability(model, before, w)) for w in range(5)) == pytest.approx(
            1
        )
    assert log_probability(model, 3, 2) > log_probability(model, 3, 4)


def test_the_translator_splits_compounds_and_copies_names(shop):
    words = Retriever(shop.data).weighted_words("Messingschalter pliers")
    assert {"brass", "pliers"} <= set(words)


def test_nbest_lists_are_the_lattices_best_paths(shop, tmp_path):
    out = tmp_path / "lists"
    options = ["--out", out, "--query-lang", "de", "--nbest", 5]
    mlcl("clir", "lattices", shop.root / "queries", *shop.parallel, *options)
    lattices, lists = (
        read_forests(folder / "dev.candidates", weights=[folder / "weights"])
        for folder in (shop.candidates, out)
    )
    for lattice, listed in zip(lattices, lists, strict=True):
        assert dict(listed.best(9)) == pytest.approx(dict(lattice.best(5)), abs=1e-4)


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
    mlcl("clir", "lattices", shop.root / "queries", *shop.parallel, *options)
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
    for name, stops in (("straight", [4]), ("resumed", [2, 4])):
        for updates in stops:
            tools.train(shop.data, tmp_path / name, *LISTWISE, "--max-update", updates)
    straight, resumed = (
        parameters(tmp_path / n / "checkpoint_last.pt") for n in ("straight", "resumed")
    )
    assert straight.any() and torch.equal(straight, resumed)


def test_two_workers_give_the_update_of_one_with_twice_the_batch(shop, tools, tmp_path):
    common = [*LISTWISE, "--max-update", 3, "--curriculum", 9, "--optimizer", "sgd", "--lr", 1]
    one = tools.train(shop.data, tmp_path / "one", *common, "--batch-size", 16)
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2),
        *("--local-addr", "127.0.0.1", Path(sys.executable).with_name("fairseq-train"), shop.data),
        *("--user-dir", "mlcl_plugins", "--task", "clir_tuning", "--arch", "clir_linear", *common),
        *("--cpu", "--distributed-backend", "gloo", "--ddp-backend", "legacy_ddp"),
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


def test_exported_weights_make_a_decoder_choose_as_we_do(tmp_path, tiny, tools, write):
    """Rescoring the list with the exported file stands in for the decoder."""
    lines = ["0 ||| cat ||| LM0= -1 TM= -2 -1 ||| -4", "0 ||| dog ||| LM0= -3 TM= -1 -1 ||| -5"]
    template = write("moses.ini", "[feature]", "KENLM", "[weight]", "LM0= 1", "TM= 1 1")

    def prepare(*arguments):
        for split in ("train", "dev", "test"):
            write(f"t/{split}.candidates", *lines)
        return mlcl(*arguments)

    tiny({"a": "dog", "b": "cat"}, ["x"], "--weights", template, "--no-pairs", run=prepare)
    tools.binarise(tmp_path / "data")
    options = ["--criterion", "structured_svm", "--loss", "svm", "--max-epoch", 3, "--lr", 3]
    model = tools.train(tmp_path / "data", tmp_path / "model", *options)
    for options in (["cdec"], ["moses"], ["moses", "--template", template]):
        mlcl("clir", "export", model, "--out", tmp_path / "new", "--format", *options)
        best = [
            next(read_forests(tmp_path / "t/dev.candidates", weights=[weights])).best()[0][0]
            for weights in (template, tmp_path / "new")
        ]
        assert best == ["cat", "dog"]
    assert (tmp_path / "new").read_text().startswith("[feature]\nKENLM\n[weight]\nLM0= ")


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


def test_subwords_for_a_fairseq_translator_keep_every_line(shop, tmp_path):
    options = ["--query-lang", "de", "--doc-lang", "en", "--merges", 20, "--out", tmp_path]
    mlcl("clir", "subwords", shop.root / "queries", *shop.parallel, *options)
    text = {path.name: path.read_text().splitlines() for path in (tmp_path / "subwords").iterdir()}
    pairs = [
        p
        for s in ("train", "valid")
        for p in zip(text[f"{s}.source"], text[f"{s}.target"], strict=True)
    ]
    assert len(pairs) == len(shop.parallel[1].read_text().splitlines())
    assert ("wie klein !", "how small !") in [tuple(s.replace("@@ ", "") for s in p) for p in pairs]
    assert len(text["dev-queries.source"]) == len((tmp_path / "dev.ids").read_text().splitlines())


def test_word_pairs_are_exported_under_the_decoders_name(tuned):
    plain = mlcl("clir", "export", tuned.ramp, "--format", "cdec")
    assert "~" not in plain.stdout and "--pair-prefix" in plain.stderr
    named = mlcl("clir", "export", tuned.ramp, "--format", "cdec", "--pair-prefix", "WT_").stdout
    assert float(dict(map(str.split, named.splitlines()))["WT_mutt~nut"]) > 0


def engine(documents, tokenizer):
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("id", stored=True, tokenizer_name="raw")
    schema.add_text_field("body", tokenizer_name=tokenizer)
    index = tantivy.Index(schema.build())
    writer = index.writer(num_threads=1)
    for key, text in documents:
        writer.add_document(tantivy.Document(id=key, body=text))
    writer.commit()
    index.reload()
    searcher = index.searcher()
    return lambda query: {
        searcher.doc(address)["id"][0]: score
        for score, address in searcher.search(index.parse_query(query, ["id"]), 1000).hits
    }


def test_exported_queries_work_in_an_engine_with_its_own_stemmer(shop, tuned, tmp_path):
    export = ["clir", "export", tuned.listwise, "--data", shop.data, "--field", "body", "--format"]
    queries = dict(line.split("\t") for line in mlcl(*export, "lucene").stdout.splitlines())
    assert "body:heavy^" in "".join(queries.values())  # not its stem, heavi
    corpus = read_texts(shop.collection / "corpus.jsonl", titles=True)
    find = engine([(key, text) for _, key, text in corpus], "en_stem")
    qrels = read_collection(shop.collection).splits["test"]
    theirs = evaluate_runs(qrels, {"run": {key: find(text) for key, text in queries.items()}})
    assert theirs["run"]["map"] == pytest.approx(
        map_of(shop, tmp_path, "--model", tuned.listwise), 0.03
    )

    for line in mlcl(*export, "elasticsearch", "--max-terms", 2).stdout.splitlines():
        record = json.loads(line)
        clauses = [clause["match"]["body"] for clause in record["query"]["bool"]["should"]]
        spelled = [f"body:{clause['query']}^{clause['boost']:g}" for clause in clauses]
        assert spelled == queries[record["id"]].split()[:2]


def test_query_text_stays_text():
    words = ["OR", "a:b", 'say"', "back\\", "*", "-x", "(", "[1", "/re/", "x^9", "c++"]
    find = engine([(word, word) for word in words], "raw")
    for word in words:
        assert list(find(lucene_query([(word, 2e-05)], "body"))) == [word]
    assert json.loads(elasticsearch_query("q", [], "f"))["query"] == {"match_none": {}}


def test_the_report_escapes_text_and_a_tie_goes_to_the_baseline(tmp_path, tiny, tools):
    hostile = "<script>alert(1)</script>"
    tiny({"a": "dog", "b": "cat"}, [f"dog {hostile}"], sources=[hostile])
    tools.binarise(tmp_path / "data")
    model = tools.train(tmp_path / "data", tmp_path / "m", *LISTWISE, "--max-epoch", 1)
    mlcl("clir", "report", tmp_path / "data", model, "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page
    assert json.loads((tmp_path / "metrics.json").read_text())["chosen"] == "baseline"


def test_the_report_without_test_judgements(shop, tuned, tmp_path):
    data = shutil.copytree(shop.data, tmp_path / "data")
    ids, sentences, _ = json.loads((data / "test.json").read_text())
    (data / "test.json").write_text(json.dumps([ids, sentences, [{}] * len(ids)]))
    mlcl("clir", "report", data, tuned.ramp, tuned.listwise, "--out", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["chosen"], metrics["measured_on"]) == ("listwise", "dev")
    assert (tmp_path / "tuned.trec").read_text() == search(shop, "--model", tuned.listwise)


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


def test_a_pretrained_translator(shop, tmp_path, write):
    """A random model of the real class, so that nothing is downloaded."""
    transformers = pytest.importorskip("transformers", reason="needs the extra `pretrained`")
    from tokenizers import Tokenizer, models, pre_tokenizers

    vocabulary = {word: n for n, word in enumerate(["<pad>", "</s>", "<unk>", *"abcdefgh"])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="</s>", unk_token="<unk>",
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(tmp_path / "model")  # fmt: skip
    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(vocabulary), decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path / "model")

    def translate(*sentences):
        write("q/dev.ids", *range(len(sentences)))
        write("q/dev.source", *sentences)
        options = ["--model", tmp_path / "model", "--nbest", 3, "--out", tmp_path / "out"]
        mlcl("clir", "translate", tmp_path / "q", *options)
        return [(f.edges, f.best()) for f in read_forests(tmp_path / "out" / "dev.candidates")]

    found = translate("a", "b c d")
    assert [edges for edges, _ in found] == [3, 3] and found[0] != found[1]
    assert translate("b c d", "a") == found[::-1]
