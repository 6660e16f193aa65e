import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from commands import fairseq, mlcl

SAMPLE = Path(__file__).parents[1] / "examples" / "clir"


def binarise(data):
    splits = [s for s in ("train", "valid", "test") if (data / f"{s}.source").exists()]
    prefixes = [word for split in splits for word in (f"--{split}pref", data / split)]
    fairseq("preprocess", "--only-source", "-s", "source", *prefixes, "--destdir", data)


def train(data, out, *options):
    fairseq(
        *("train", data, "--task", "clir_tuning", "--arch", "clir_linear", "--save-dir", out),
        *("--optimizer", "adam", "--lr", 0.3, "--batch-size", 16, "--no-epoch-checkpoints"),
        *("--best-checkpoint-metric", "map", "--maximize-best-checkpoint-metric", *options),
    )
    return out / "checkpoint_best.pt"


@pytest.fixture(scope="session")
def tools():
    return SimpleNamespace(binarise=binarise, train=train, sample=SAMPLE)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The sample, translated and prepared. Tests must not change it."""
    root, collection = tmp_path_factory.mktemp("shop"), SAMPLE / "collection"
    candidates, data = root / "candidates", root / "data"
    parallel = ["--parallel", SAMPLE / "parallel.de", SAMPLE / "parallel.en"]
    mlcl("clir", "queries", collection, "--out", root / "queries")
    options = ["--no-mix", "--out", candidates, "--query-lang", "de"]
    mlcl("clir", "lattices", root / "queries", *parallel, *options)
    mlcl(
        "clir", "prepare", collection, "--candidates", candidates, "--out", data, "--query-lang=de"
    )
    binarise(data)
    return SimpleNamespace(
        root=root, collection=collection, candidates=candidates, data=data, parallel=parallel
    )


@pytest.fixture(scope="session")
def tuned(shop):
    ramp = ["--criterion", "structured_svm", "--loss", "ramp", "--freeze-dense"]
    listwise = ["--criterion", "listwise_retrieval", "--grown-lexicon", "--learn-count-power"]
    listwise += ["--average-updates", 5]
    return SimpleNamespace(
        ramp=train(shop.data, shop.root / "ramp", *ramp, "--max-epoch", 2),
        listwise=train(shop.data, shop.root / "listwise", *listwise, "--max-epoch", 3),
    )


@pytest.fixture
def write(tmp_path):
    def write(name, *lines):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    return write


@pytest.fixture
def inspect():
    def inspect(path, *options):
        printed = mlcl("clir", "inspect", path, "--json", *options).stdout
        return [json.loads(line) for line in printed.splitlines()]

    return inspect


@pytest.fixture
def tiny(tmp_path, write):
    """Prepare documents and plain translations of queries q0, q1 and so on, in every split."""

    def tiny(documents, translations, *options, qrels=None, sources=None, run=mlcl):
        ids = [f"q{number}" for number in range(len(translations))]
        sources = sources or ["frage"] * len(ids)
        write("c/corpus.jsonl", *(json.dumps({"_id": k, "text": t}) for k, t in documents.items()))
        write("c/queries.tsv", *(f"{key}\t{text}" for key, text in zip(ids, sources, strict=True)))
        for split in ("train", "dev", "test"):
            write(f"c/qrels/{split}.tsv", *(qrels or [f"{q} 0 {min(documents)} 1" for q in ids]))
            write(f"t/{split}.ids", *ids)
            write(f"t/{split}.candidates", *translations)
        arguments = [tmp_path / "c", "--candidates", tmp_path / "t", "--out", tmp_path / "data"]
        return run("clir", "prepare", *arguments, *options)

    return tiny
