"""MRR on a help centre without judgements: Debian's manual pages. A rerun goes on where it stopped.

MANUALS holds corpus.jsonl.gz, and for each language a folder with test.jsonl, test.qrels and
log.txt. docs/results/retrieval.md says how they are made. Nothing is tuned on the test queries.
Defaults are chosen on the first half of the German ones, so each half gets its own figure.
"""

import argparse
import random
import re
import string
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from _clir_commands import ROOT, run
from _untuned import Search, untuned

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.search.collection import Qrels, read_documents, read_qrels, read_queries
from mlcl_plugins.clir.search.runs import DEPTH
from mlcl_plugins.workflows.clir.search.export import export_mapping
from mlcl_plugins.workflows.clir.translation.mixing import Sources

# Kanji are picked from a list and not spelt, so Japanese has its slips in katakana and Latin words.
SPELT = r"[ァ-ー]{5,}|[^\W\d_ぁ-鿿]{5,}"
KATAKANA = [chr(code) for code in range(ord("ァ"), ord("ン") + 1)]


def with_typo(text: str, *, swap: bool) -> str:
    """Inside a word of five letters or more, two letters swap, or one is lost, added or wrong."""
    chance = random.Random(text)
    places = [
        at
        for word in re.finditer(SPELT, text)
        for at in range(word.start() + 1, word.end() - 1)
        if text[at] != text[at + 1]
    ]
    if not places:
        return text
    at = chance.choice(places)
    if swap:
        return text[:at] + text[at + 1] + text[at] + text[at + 2 :]
    is_kana = "ァ" <= text[at] <= "ー"
    letter = chance.choice(KATAKANA if is_kana else string.ascii_lowercase)
    return text[:at] + chance.choice(["", letter + text[at], letter]) + text[at + 1 :]


def print_mrr(name: str, search: Search, queries: dict[str, str], qrels: Qrels) -> None:
    start, found = time.process_time(), []
    for key, text in queries.items():
        ranks = (rank for rank, hit in enumerate(search(text), 1) if hit in qrels[key])
        found.append(1 / next(ranks, np.inf))
    milliseconds, half = 1000 * (time.process_time() - start) / len(found), len(found) // 2
    print(
        f"{name}: MRR {np.mean(found):.3f}; first half {np.mean(found[:half]):.3f}, "
        f"second half {np.mean(found[half:]):.3f}; {milliseconds:.1f} ms a query",
        flush=True,
    )


def searching(retriever: Retriever) -> Search:
    return lambda text: [key for key, _ in retriever.search(text, depth=DEPTH)]


@contextmanager
def in_engine(url: str, bundle: Path, corpus: Path) -> Iterator[Search]:
    """The exported query on a scratch OpenSearch, in an index from the exported mapping."""
    from opensearchpy import OpenSearch, helpers

    client, name = OpenSearch(url, timeout=300), f"mlcl-benchmark-{uuid.uuid4().hex}"
    (mapping,) = export_mapping(bundle, field=None, out=None)
    client.indices.create(index=name, body=mapping)
    try:
        rows = read_documents(corpus)
        documents = ({"_id": row.id, "title": row.title, "text": row.text} for row in rows)
        helpers.bulk(client, documents, index=name, refresh=True)
        yield searching(Retriever(bundle, engine=url, index=name))
    finally:
        client.indices.delete(index=name)


def main(given: argparse.Namespace) -> None:
    corpus, own = given.manuals / "corpus.jsonl.gz", given.manuals / given.lang
    names = [given.lang, *(path.name for path in (*given.dictionary, *given.memory))]
    work = given.work / "-".join(names + ["log"] * given.log + ["untuned"] * given.untuned)
    if given.untuned:
        sources = Sources((), given.dictionary, given.memory, None, None)
        search = untuned(corpus, sources, given.lang, work)
    else:
        options = ["--query-lang", given.lang, *["--log", own / "log.txt"] * given.log]
        options += [word for path in given.dictionary for word in ("--dictionary", path)]
        options += [word for path in given.memory for word in ("--memory", path)]
        options += ["--passages", given.passages] if given.log else []
        finished = run(ROOT / "recipes" / "clir.sh", corpus, work, *options)
        print(f"The recipe took {finished.cpu_seconds:.0f} s of CPU.")
        search = searching(Retriever(work / "bundle"))
    queries, qrels = read_queries(own / "test.jsonl"), read_qrels(own / "test.qrels")
    print_mrr(work.name, search, queries, qrels)
    for name, swap in (
        (("With a swap", True), ("With a wrong letter", False)) if given.typos else ()
    ):
        mistyped = {key: with_typo(text, swap=swap) for key, text in queries.items()}
        print_mrr(name, search, mistyped, qrels)
    if given.engine and not given.untuned:
        with in_engine(given.engine, work / "bundle", corpus) as exported:
            print_mrr("In the engine", exported, queries, qrels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manuals", type=Path)
    parser.add_argument("--lang", required=True, help="the queries' language, such as de")
    parser.add_argument("--dictionary", type=Path, action="append", default=[])
    parser.add_argument("--memory", type=Path, action="append", default=[])
    parser.add_argument("--log", action="store_true", help="give the recipe log.txt")
    parser.add_argument("--passages", type=int, default=8, help="that the log's teacher reads")
    parser.add_argument("--untuned", action="store_true", help="measure the sources alone")
    parser.add_argument("--typos", action="store_true", help="also with a typo in each query")
    parser.add_argument("--engine", metavar="URL", help="also in this scratch OpenSearch")
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "clir-manuals")
    main(parser.parse_args())
