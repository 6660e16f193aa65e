"""The service under stress: its bundle is replaced, and a client sends unknown words.

Times are by the clock, so idle and loaded rounds alternate. The bundle is the sample's, with its
dictionary and the default encoder. The whole takes about a minute and a half.
"""

import argparse
import itertools
import json
import random
import shutil
import string
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from _clir_commands import ROOT, run
from _service import Client, service

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.search.collection import read_queries
from mlcl_plugins.clir.translators.mixture.neighbours import DEFAULT_ENCODER

SAMPLE = ROOT / "examples" / "clir"

_CLIENTS, _REPLACEMENTS, _QUERIES = 16, 10, 40
_ROUNDS, _ROUND_SECONDS = 4, 1.0
_PATIENCE_SECONDS = 60


def measure() -> dict[str, dict]:
    with tempfile.TemporaryDirectory() as work:
        return {name: each(Path(work)) for name, each in BENCHMARKS.items()}


def service_replacement(work: Path) -> dict[str, Any]:
    """The share of requests that fail, or whose answer is that of neither bundle.

    Two replacements in three overwrite the files in place, and the third is a rebuild by mlcl.
    """
    bundles, queries = _bundles(work), _queries()
    expected = [
        {query: json.loads(json.dumps(retriever.answer(query))) for query in queries}
        for retriever in map(Retriever, bundles)
    ]
    shutil.rmtree(served := work / "served", ignore_errors=True)
    shutil.copytree(bundles[0], served)
    done = threading.Event()

    def ask(seed: int) -> list[bool]:
        rng, faults = random.Random(seed), []
        with Client(port) as client:
            while not done.is_set():
                query = rng.choice(queries)
                try:
                    answer = json.loads(client.search(query))
                    faults.append(all(answer != own[query] for own in expected))
                except OSError:
                    faults.append(True)
        return faults

    def replace(turn: int) -> None:
        new = turn % 2
        if turn % 3:
            shutil.copytree(bundles[new], served, dirs_exist_ok=True)
        else:
            run("mlcl", "clir", "bundle", bundles[new], "--out", served)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with Client(port) as client:
            while json.loads(client.search(queries[0])) != expected[new][queries[0]]:
                if time.monotonic() > deadline:
                    raise RuntimeError("the service did not pick up the new bundle")
                time.sleep(0.1)

    with service(served) as (port, _), ThreadPoolExecutor(_CLIENTS) as pool:
        asked = pool.map(ask, range(_CLIENTS))
        try:
            for turn in range(1, _REPLACEMENTS + 1):
                replace(turn)
        finally:
            done.set()
        faults = list(itertools.chain(*asked))
    return _result(sum(faults) / len(faults), at_most=0, requests=len(faults))


def service_isolation(work: Path) -> dict[str, Any]:
    """The 95th percentile of known queries beside a busy client, over that of an idle server."""
    rng, queries = random.Random(0), _queries()

    def unknown_word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=9))

    loads: dict[str, Callable[[], str] | None] = {
        "idle": None,
        "one_unknown_word": unknown_word,
        "100_unknown_words": lambda: " ".join(unknown_word() for _ in range(100)),
        "1000_chinese_characters": lambda: "".join(
            chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(1000)
        ),
    }
    times: dict[str, list[float]] = {name: [] for name in loads}
    others: dict[str, list[float]] = {name: [] for name in loads}
    with service(_bundles(work)[0]) as (port, _):
        _latencies(port, queries, None)
        for _ in range(_ROUNDS):
            for name, load in loads.items():
                known, other = _latencies(port, queries, load)
                times[name] += known
                others[name] += other
    p95 = {name: round(1000 * float(np.percentile(own, 95)), 2) for name, own in times.items()}
    worst = max(ms for name, ms in p95.items() if loads[name])
    slow = {name: round(float(np.median(own)), 2) for name, own in others.items() if own}
    return _result(worst / p95["idle"], at_most=2, p95_ms=p95, slow_query_seconds=slow)


def _latencies(
    port: int, queries: list[str], load: Callable[[], str] | None
) -> tuple[list[float], list[float]]:
    """Of the known queries in one round, and of another client's, which come from `load`."""
    end = time.monotonic() + _ROUND_SECONDS

    def ask(next_query: Callable[[], str], goes_on: Callable[[], bool]) -> list[float]:
        seconds = []
        with Client(port) as client:
            while goes_on():
                query, start = next_query(), time.perf_counter()
                client.search(query, may_be_refused=query not in queries)
                seconds.append(time.perf_counter() - start)
        return seconds

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(ask, load or str, lambda: bool(load) and time.monotonic() < end)
        cycle = itertools.cycle(queries)
        known = ask(cycle.__next__, lambda: time.monotonic() < end or not other.done())
        return known, other.result()


def _queries() -> list[str]:
    return list(read_queries(SAMPLE / "collection" / "queries.jsonl").values())[:_QUERIES]


def _bundles(work: Path) -> tuple[Path, Path]:
    """The second has the documents in reverse and under other ids, so that sizes stay the same."""
    first, second, collection = work / "first", work / "second", SAMPLE / "collection"
    if second.exists():
        return first, second
    language, documents = ["--query-lang", "de"], ["--documents", collection]
    sources = ["--dictionary", SAMPLE / "dictionary.tsv", "--encoder", DEFAULT_ENCODER]
    queries, candidates, data = (work / name for name in ("queries", "candidates", "data"))
    run("mlcl", "clir", "queries", collection, "--out", queries)
    run("mlcl", "clir", "lattices", queries, *sources, *documents, *language, "--out", candidates)
    run("mlcl", "clir", "prepare", collection, "--candidates", candidates, *language, "--out", data)
    run("mlcl", "clir", "bundle", data, "--posterior", *documents, "--out", first)
    records = map(json.loads, (collection / "corpus.jsonl").read_text("utf-8").splitlines())
    lines = [json.dumps(record | {"_id": record["_id"].upper()}) for record in records]
    (work / "other.jsonl").write_text("\n".join(reversed(lines)), "utf-8")
    run("mlcl", "clir", "bundle", first, "--documents", work / "other.jsonl", "--out", second)
    return first, second


def _result(ratio: float, *, at_most: float, **details: object) -> dict[str, Any]:
    return {"ratio": ratio, "target": at_most, "higher_is_better": False, **details}


BENCHMARKS = {each.__name__: each for each in (service_replacement, service_isolation)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(BENCHMARKS), action="append")
    parser.add_argument("--work", type=Path, help="keep the bundles here, for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only or BENCHMARKS:
            result = BENCHMARKS[name](arguments.work or Path(scratch))
            print(json.dumps({name: result}), flush=True)
