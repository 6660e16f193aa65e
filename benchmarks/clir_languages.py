"""An untuned bundle of several languages: how fast it is built, and how well it tells them apart.

MANUALS is as in clir_manuals.py. The detector's settings were chosen on the first half of the
German queries, so the second half gets a figure of its own. All times are CPU time.
"""

import argparse
import json
import re
import shutil
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from _clir_commands import ROOT, Finished, run

from mlcl_plugins.api import Retriever
from mlcl_plugins.clir.search.collection import Qrels, read_documents, read_qrels, read_queries
from mlcl_plugins.clir.search.runs import DEPTH
from mlcl_plugins.files.writing import write_lines

_ROUNDS = 3
# What bm25s's README shows, with the documents saved too. It prints the time after its imports.
_BM25S = """
import json, sys, time, bm25s, Stemmer
start = time.process_time()
corpus = [json.loads(line) for line in open(sys.argv[1])]
texts = [document["title"] + " " + document["text"] for document in corpus]
tokens = bm25s.tokenize(texts, stopwords="en", stemmer=Stemmer.Stemmer("english"))
retriever = bm25s.BM25()
retriever.index(tokens)
retriever.save(sys.argv[2], corpus=corpus)
print(time.process_time() - start)
"""


def build(corpus: Path, out: Path, dictionaries: dict[str, str]) -> Finished:
    sources = (f"--dictionary={code}={path}" for code, path in dictionaries.items())
    return run("mlcl", "recipe", "clir", corpus, out, "--no-tune", *sources)


def multiplied(corpus: Path, times: int, out: Path) -> Path:
    """Each copy has its own spelling of the words that occur once, so the vocabulary grows too."""
    documents = list(read_documents(corpus))
    counts = Counter(word for own in documents for word in re.findall(r"\w+", own.text))

    def copy(text: str, number: int) -> str:
        ending = f"x{number}" if number else ""
        return re.sub(r"\w+", lambda word: word[0] + ending * (counts[word[0]] == 1), text)

    rows = (
        {"id": f"{own.id}-{number}", "title": own.title, "text": copy(own.text, number)}
        for number in range(times)
        for own in documents
    )
    write_lines(out, map(json.dumps, rows))
    return out


def measure_building(
    corpus: Path, dictionary: dict[str, str], work: Path, sizes: list[int]
) -> None:
    out = work / "building"
    first = build(corpus, out, dictionary)
    print(f"The first build, which reads the dictionary: {first.cpu_seconds:.1f} s")
    for times in sizes:
        table, ours, theirs = multiplied(corpus, times, work / "documents.jsonl"), [], []
        for _ in range(_ROUNDS if times == 1 else 1):
            for step in ("index", "sources", "bundle"):
                shutil.rmtree(out / step)
                (out / ".steps" / f"{step}.json").unlink()
            ours.append(build(table, out, dictionary))
            theirs.append(run(sys.executable, "-c", _BM25S, table, work / "bm25s"))
        own, other = (statistics.median(each.cpu_seconds for each in r) for r in (ours, theirs))
        working = statistics.median(float(each.output.split()[-1]) for each in theirs)
        print(
            f"{times} times the documents: {own:.2f} s, {1024 * ours[0].peak_gib:.0f} MiB;",
            f"bm25s {other:.2f} s, {1024 * theirs[0].peak_gib:.0f} MiB,",
            f"{working:.2f} s after its imports",
            flush=True,
        )


def reciprocal_ranks(
    retriever: Retriever, queries: dict[str, str], qrels: Qrels, lang: str | None
) -> np.ndarray:
    found = []
    for key, text in queries.items():
        hits = retriever.search(text, lang=lang, depth=DEPTH)
        found.append(
            1 / next((n for n, (hit, _) in enumerate(hits, 1) if hit in qrels[key]), np.inf)
        )
    return np.array(found)


def milliseconds(bundles: list[Path], texts: list[str]) -> np.ndarray:
    """(2, bundles): a query's mean time when it is new, and when it is asked again.

    The bundles take turns, and so does the first place, since they share the stemmer's cache.
    """
    times, retrievers = np.zeros((2, len(bundles))), list(enumerate(map(Retriever, bundles)))
    for _, retriever in retrievers:
        retriever.search(texts[0])
    for row in times:
        for text in texts[1:]:
            retrievers.reverse()
            for number, retriever in retrievers:
                start = time.process_time()
                retriever.search(text)
                row[number] += 1000 * (time.process_time() - start) / (len(texts) - 1)
    return times


def measure_searching(manuals: Path, dictionaries: dict[str, str], work: Path) -> None:
    corpus, joint = manuals / "corpus.jsonl.gz", work / "all" / "bundle"
    build(corpus, joint.parent, dictionaries)
    together = Retriever(joint)
    for code, path in dictionaries.items():
        build(corpus, work / code, {code: path})
        alone, qrels = work / code / "bundle", read_qrels(manuals / code / "test.qrels")
        own, english = (read_queries(manuals / code / f"{n}.jsonl") for n in ("test", "english"))
        for lang, queries in ((code, own), ("en", english)):
            told = reciprocal_ranks(Retriever(alone), queries, qrels, lang)
            untold = reciprocal_ranks(together, queries, qrels, None)
            right = np.mean([together.language(text) == lang for text in queries.values()])
            half = len(told) // 2
            print(
                f"{code}, {len(told)} queries in {lang}: MRR {untold.mean():.3f} against "
                f"{told.mean():.3f} ({untold.mean() / told.mean():.1%}; second half "
                f"{untold[half:].mean() / told[half:].mean():.1%}); language right {right:.1%}"
            )
        (new, new_alone), (again, again_alone) = milliseconds([joint, alone], list(own.values()))
        print(
            f"{code}: {new:.2f} against {new_alone:.2f} ms ({new / new_alone:.2f}); asked again, "
            f"{again:.2f} against {again_alone:.2f} ms ({again / again_alone:.2f})",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manuals", type=Path)
    parser.add_argument("--dictionary", action="append", required=True, metavar="CODE=FILE")
    parser.add_argument("--only", choices=["building", "searching"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10], help="times the documents")
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "clir-languages")
    given = parser.parse_args()
    by_code = dict(each.split("=", 1) for each in given.dictionary)
    given.work.mkdir(parents=True, exist_ok=True)
    if given.only != "searching":
        first_only = dict([next(iter(by_code.items()))])
        measure_building(given.manuals / "corpus.jsonl.gz", first_only, given.work, given.sizes)
    if given.only != "building":
        measure_searching(given.manuals, by_code, given.work)
