"""Retrieval in production: start-up, top-k search, typed queries and the service.

Times are CPU seconds on one thread, and medians over repeats that alternate between the sides.
The bundle is tuned on Multi30k if MLCL_SHARED (or ../shared) has it, and otherwise on the sample.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import string
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from _clir_commands import ROOT, convert, news, run
from _peers import array_search, dense_search, tantivy_search
from _service import Client, service
from clir import synthesise

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.workflows.clir.search.loading import open_search_box
from mlcl_plugins.workflows.clir.search.query_source import QuerySource

REPEATS = 3

_DEPTH, _DOCUMENTS = 10, 1_000_000
_TIMED_QUERIES, _DENSE_QUERIES = 1000, 100
_FEW, _MANY = 1000, 200_000


@dataclass(frozen=True)
class Bench:
    work: Path  # what is there already is used again
    repeats: int
    given: tuple[Path, Path] | None = None  # a collection and its bundle

    def bundle(self, splits: Sequence[str] = ("test",)) -> tuple[Path, list[str]]:
        """With the texts of those splits' first queries."""
        collection, bundle = self.given or self._tune()
        whole = read_collection(collection)
        keys = (key for split in splits for key in list(whole.splits[split])[:_TIMED_QUERIES])
        return bundle, [whole.queries[key] for key in keys]

    def _tune(self) -> tuple[Path, Path]:
        data = Path(os.environ.get("MLCL_SHARED") or ROOT.parent / "shared", "data")
        if (data / "multi30k").is_dir():
            collection, translator = convert("multi30k", data, self.work / "multi30k"), news(data)
        else:
            collection, text = ROOT / "examples/clir/collection", ROOT / "examples/clir/parallel"
            translator = ["--query-lang", "de", "--parallel", f"{text}.de", f"{text}.en"]
            translator.append("--no-mix")
        tuned = self.work / "run"
        if not (tuned / "bundle").exists():
            options = [*translator, "--loss", "listwise", "--epochs", 2]
            run("mlcl", "recipe", "clir", collection, tuned, *options)
        return collection, tuned / "bundle"


def measure(repeats: int = REPEATS) -> dict[str, dict]:
    with tempfile.TemporaryDirectory() as work:
        return {name: each(Bench(Path(work), repeats)) for name, each in BENCHMARKS.items()}


def search_start(bench: Bench) -> dict[str, Any]:
    """One whole `search` command, over importing torch."""
    bundle, queries = bench.bundle()
    commands: dict[str, list[object]] = {
        "search": ["mlcl", "clir", "search", bundle, "--query", queries[0]],
        "import_torch": [sys.executable, "-c", "import torch"],
    }
    rounds = [{n: run(*words) for n, words in commands.items()} for _ in range(bench.repeats + 1)]
    seconds = {n: statistics.median(r[n].cpu_seconds for r in rounds[1:]) for n in commands}
    return _result(seconds["search"] / seconds["import_torch"], at_most=0.5, seconds=seconds)


def top_k_speedup(bench: Bench) -> dict[str, Any]:
    """The quicker peer over us, for whichever kind of query favours us less."""
    folder = bench.work / "synthetic"
    if not (folder / "data").exists():
        synthesise(folder, _DOCUMENTS)
        options = ["--candidates", folder / "candidates", "--no-grow", "--out", folder / "data"]
        run("mlcl", "clir", "prepare", folder, *options)
    kinds = {}
    for kind in ("best_translation", "posterior"):
        box = open_search_box(folder / "data", None, posterior=kind == "posterior")
        kinds[kind] = [own.query for _, own in QuerySource().translations(box)]
    index = box.data.index
    sides: dict[str, Callable] = {
        "skipping": lambda query: index.search(query, _DEPTH),
        "exhaustive": lambda query: index.search_exhaustively(query, _DEPTH),
        "bm25s": array_search(index, _DEPTH),
        "tantivy": tantivy_search(folder / "corpus.jsonl", folder / "tantivy", index, _DEPTH),
    }
    is_exact = all(
        np.array_equal(sides["skipping"](query), sides["exhaustive"](query))
        for query in itertools.chain(*kinds.values())
    )
    times = {kind: _milliseconds(sides, own, bench.repeats) for kind, own in kinds.items()}
    ratio = min(min(ms["bm25s"], ms["tantivy"]) / ms["skipping"] for ms in times.values())
    return _result(ratio, at_least=2, counts=is_exact, ms_per_query=times)


def typed_speedup(bench: Bench) -> dict[str, Any]:
    """The dense retriever over us. We have answered the train and dev queries, but not these."""
    bundle, queries = bench.bundle()
    _, earlier = bench.bundle(("train", "dev"))
    dense, rounds = dense_search(Bundle(bundle).index.size, _DEPTH), []
    for _ in range(bench.repeats):
        search = Retriever(bundle).search
        search(earlier[0])
        rounds.append(
            {
                "from_empty_caches": _pass(search, earlier[1:]),
                "new": _pass(search, queries),
                "seen": _pass(search, queries),
                "dense": _milliseconds({"": dense}, queries[:_DENSE_QUERIES], 1)[""],
            }
        )
    times = {side: statistics.median(each[side] for each in rounds) for side in rounds[0]}
    return _result(times["dense"] / times["new"], at_least=20, ms_per_query=times)


def service_memory(bench: Bench) -> dict[str, Any]:
    """Each query has a word that was never seen, and a real one so that there is a hit to show."""
    bundle, queries = bench.bundle()
    rng, known = random.Random(0), queries[0].split()
    megabytes = {}
    with service(bundle) as (port, process), Client(port) as client:
        for number in range(1, _MANY + 1):
            word = "".join(rng.choices(string.ascii_lowercase, k=rng.randint(6, 14)))
            client.search(f"{rng.choice(known)} {word}", k=1)
            if number == _FEW or number % (_MANY // 10) == 0:
                megabytes[number] = process.memory_info().rss / 1e6
    return _result(megabytes[_MANY] / megabytes[_FEW], at_most=1.1, megabytes=megabytes)


BENCHMARKS: dict[str, Callable[[Bench], dict[str, Any]]] = {
    each.__name__: each for each in (search_start, top_k_speedup, typed_speedup, service_memory)
}


def _result(
    ratio: float, *, at_least: float | None = None, at_most: float | None = None, **details: object
) -> dict[str, Any]:
    higher = at_least is not None
    target = at_least if higher else at_most
    return {"ratio": ratio, "target": target, "higher_is_better": higher, **details}


def _pass(search: Callable, queries: Sequence) -> float:
    start = time.process_time()
    for query in queries:
        search(query)
    return 1000 * (time.process_time() - start) / len(queries)


def _milliseconds(
    sides: Mapping[str, Callable], queries: Sequence, repeats: int
) -> dict[str, float]:
    for search in sides.values():
        search(queries[0])
    rounds = [{n: _pass(search, queries) for n, search in sides.items()} for _ in range(repeats)]
    return {name: statistics.median(each[name] for each in rounds) for name in sides}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(BENCHMARKS), action="append")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    parser.add_argument("--work", type=Path, help="keep what is built here, for the next time")
    parser.add_argument("--bundle", type=Path, nargs=2, metavar=("COLLECTION", "BUNDLE"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        chosen = Bench(arguments.work or Path(scratch), arguments.repeats, arguments.bundle)
        for name in arguments.only or BENCHMARKS:
            print(json.dumps({name: BENCHMARKS[name](chosen)}), flush=True)
