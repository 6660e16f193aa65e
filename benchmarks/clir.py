"""Retrieval's speed and scale: `forest_speedup` and `growth_clir`.

Times are CPU seconds on one thread, and medians over repeats that alternate between the sides.
Forests are Multi30k's if MLCL_SHARED (or ../shared) has it, and otherwise the sample's.
"""

import argparse
import functools
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from _clir_commands import ROOT, Finished, convert, news, run

from mlcl_plugins.clir.candidates.lists import ReaderContext
from mlcl_plugins.clir.candidates.reading import read_candidates, write_packed
from mlcl_plugins.clir.candidates.weights import read_weights
from mlcl_plugins.clir.forest.kbest import as_list, k_best
from mlcl_plugins.clir.forest.programme import edge_scores
from mlcl_plugins.files.writing import write_lines
from mlcl_plugins.workflows.clir.search.loading import open_search_box
from mlcl_plugins.workflows.clir.search.query_source import QuerySource

REPEATS = 3

_LOSSES = {
    "listwise": ("--criterion", "listwise_retrieval", "--lr", 0.1, "--adam-eps", 0.003),
    "ramp": ("--criterion", "structured_svm", "--loss", "ramp", "--freeze-dense", "--lr", 0.3),
}
_GROWN = ("--criterion", "listwise_retrieval", "--grown-lexicon", "--lr", 0.1)
_WORDS, _DOCUMENT_WORDS, _QUERY_WORDS = 200_000, 40, 8
_QUERIES = {"train": 500, "dev": 100, "test": 200}


def measure(repeats: int = REPEATS) -> dict[str, dict]:
    return {name: _in_scratch(name, repeats) for name in BENCHMARKS}


def forest_speedup(work: Path, repeats: int, loss: str = "listwise") -> dict[str, Any]:
    """Both sides start from stored lattices. Neither counts `prepare` or fairseq's start-up."""
    data = Path(os.environ.get("MLCL_SHARED") or ROOT.parent / "shared", "data")
    if (data / "multi30k").is_dir():
        collection, translator = work / "multi30k", news(data)
        convert("multi30k", data, collection, "--dev-queries", 500)
        (collection / "qrels" / "test.tsv").unlink()
        _keep_judged_queries(collection)
    else:
        collection, parallel = ROOT / "examples/clir/collection", ROOT / "examples/clir/parallel"
        translator = ["--query-lang", "de", "--parallel", f"{parallel}.de", f"{parallel}.en"]
        translator.append("--no-mix")
    run("mlcl", "clir", "queries", collection, "--out", work / "queries")
    run("mlcl", "clir", "lattices", work / "queries", *translator, "--out", work / "forests")
    extraction = [_extract(work / "forests", work / "lists") for _ in range(repeats)]
    for side in ("forests", "lists"):
        _prepare(collection, work / side, work / f"{side}-data", "--query-lang", "de", "--no-grow")
    seconds: dict[str, list[float]] = {"forests": [], "lists": []}
    dev_map = {}
    for _ in range(repeats):
        for side, times in seconds.items():
            trained = _train(
                work / f"{side}-data", work / "model", *_LOSSES[loss], "--max-epoch", 5
            )
            # fairseq's own clock leaves out its start-up; scale it to the CPU's share.
            clock = float(re.findall(r"done training in (\S+) seconds", trained.output)[0])
            times.append(clock * min(trained.cpu_seconds / trained.seconds, 1))
            dev_map[side] = max(map(float, re.findall(r"\| map (\S+)", trained.output)))
    extract, lists, forests = map(
        statistics.median, (extraction, seconds["lists"], seconds["forests"])
    )
    return {
        "ratio": (extract + lists) / forests,
        "target": 3,
        "higher_is_better": True,
        "counts": dev_map["forests"] >= dev_map["lists"],
        "data": collection.name,
        "loss": loss,
        "seconds": {"extract": extract, "tune_lists": lists, "tune_forests": forests},
        "dev_map": dev_map,
    }


def growth_clir(work: Path, repeats: int) -> dict[str, Any]:
    """Whole commands with their start-up, on synthetic documents and a fixed number of queries."""
    sizes = (100_000, 1_000_000)
    for size in sizes:
        synthesise(work / str(size), size)
    runs: dict[int, list[dict[str, Finished]]] = {size: [] for size in sizes}
    for _ in range(repeats):
        for size in sizes:
            folder = work / str(size)
            data, model = folder / "data", folder / "model"
            steps = _prepare(folder, folder / "candidates", data)
            steps["tune"] = _train(data, model, *_GROWN, "--max-epoch", 2)
            options = ["--model", model / "checkpoint_best.pt", "--out", folder / "run"]
            steps["search"] = run("mlcl", "clir", "search", data, *options)
            runs[size].append(steps)
    details: dict[str, Any] = {}
    for size, repeated in runs.items():
        details[str(size)] = {
            "seconds": statistics.median(sum(s.cpu_seconds for s in r.values()) for r in repeated),
            "steps": {
                n: statistics.median(r[n].cpu_seconds for r in repeated) for n in repeated[0]
            },
            "peak_gib": max(step.peak_gib for r in repeated for step in r.values()),
            "ms_per_query": _latency(work / str(size)),
        }
    small, large = details.values()
    return {
        "ratio": large["seconds"] / small["seconds"],
        "target": 12,
        "higher_is_better": False,
        "counts": large["peak_gib"] < 4,
        "documents": details,
    }


BENCHMARKS: dict[str, Callable[[Path, int], dict[str, Any]]] = {
    "forest_speedup": forest_speedup,
    "growth_clir": growth_clir,
}


def _in_scratch(name: str, repeats: int) -> dict[str, Any]:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with tempfile.TemporaryDirectory() as work:
        return BENCHMARKS[name](Path(work), repeats)


def _keep_judged_queries(collection: Path) -> None:
    """The others would become test queries, which nothing here needs."""
    rows = (path.read_text().splitlines() for path in (collection / "qrels").iterdir())
    judged = {row.split("\t")[0] for lines in rows for row in lines}
    lines = (collection / "queries.jsonl").read_text(encoding="utf-8").rstrip().split("\n")
    write_lines(collection / "queries.jsonl", (q for q in lines if json.loads(q)["_id"] in judged))


def _extract(lattices: Path, out: Path) -> float:
    """Compiled lazy extraction straight into arrays: no list is ever printed or parsed."""
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(lattices, out, ignore=shutil.ignore_patterns("*.candidates", "translator"))
    start = time.process_time()
    weights = read_weights([lattices / "weights"])
    for path in sorted(lattices.glob("*.candidates")):
        reading = ReaderContext()
        names = reading.names
        lists = (
            as_list(
                forest, k_best(forest, edge_scores(forest, weights.array(names.features)), 1000)
            )
            for _, forest in read_candidates(path, reading)
        )
        write_packed(out / path.name, lists, names)
    return time.process_time() - start


def _prepare(
    collection: Path, candidates: Path, data: Path, *options: object
) -> dict[str, Finished]:
    folders = [collection, "--candidates", candidates, "--out", data]
    splits = ["--trainpref", data / "train", "--validpref", data / "valid", "--destdir", data]
    return {
        "index": run("mlcl", "clir", "prepare", *folders, *options),
        "binarise": run("fairseq-preprocess", "--only-source", "-s", "source", *splits),
    }


def _train(data: Path, out: Path, *options: object) -> Finished:
    shutil.rmtree(out, ignore_errors=True)
    return run(
        *("fairseq-train", data, "--user-dir", "mlcl_plugins", "--task", "clir_tuning", "--cpu"),
        *("--arch", "clir_linear", "--optimizer", "adam", "--batch-size", 32, "--num-workers", 0),
        *("--best-checkpoint-metric", "map", "--maximize-best-checkpoint-metric"),
        *("--no-epoch-checkpoints", "--log-format", "simple", "--save-dir", out, *options),
    )


def synthesise(folder: Path, size: int) -> None:
    """Zipfian documents. A query names words of one; each has a right and two wrong candidates."""
    random = np.random.default_rng(0)
    words = (_WORDS ** random.random((size, _DOCUMENT_WORDS), np.float32)).astype(np.int32)
    spelling = [f"w{word}" for word in range(_WORDS + 1)]
    texts = (" ".join([spelling[word] for word in row.tolist()]) for row in words)
    lines = (json.dumps({"_id": f"d{n}", "text": text}) for n, text in enumerate(texts))
    write_lines(folder / "corpus.jsonl", lines)
    queries: list[str] = []
    for split, count in _QUERIES.items():
        targets = range(len(queries), len(queries) + count)
        chosen = words[targets, :_QUERY_WORDS].tolist()
        queries += [
            f"q{n}\t" + " ".join(f"s{word}" for word in row)
            for n, row in zip(targets, chosen, strict=True)
        ]
        lattices = (
            tuple(tuple((f"w{w + k}", -random.random(), 1) for k in range(3)) for w in row)
            for row in chosen
        )
        write_lines(folder / "qrels" / f"{split}.tsv", (f"q{n}\td{n}\t1" for n in targets))
        write_lines(folder / "candidates" / f"{split}.ids", (f"q{n}" for n in targets))
        write_lines(folder / "candidates" / f"{split}.candidates", map(repr, lattices))
    write_lines(folder / "queries.tsv", queries)


def _latency(folder: Path) -> float:
    box = open_search_box(folder / "data", folder / "model" / "checkpoint_best.pt")
    times = []
    for _ in range(4):
        start = time.process_time()
        count = len([box.finder.ranking(own, 1000) for _, own in QuerySource().translations(box)])
        times.append(1000 * (time.process_time() - start) / count)
    return statistics.median(times[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(BENCHMARKS))
    parser.add_argument("--repeats", type=int, default=REPEATS)
    parser.add_argument("--loss", choices=list(_LOSSES), default="listwise", help="for the forests")
    arguments = parser.parse_args()
    BENCHMARKS["forest_speedup"] = functools.partial(forest_speedup, loss=arguments.loss)
    chosen_names = [arguments.only] if arguments.only else BENCHMARKS
    json.dump({n: _in_scratch(n, arguments.repeats) for n in chosen_names}, sys.stdout, indent=2)
    print()
