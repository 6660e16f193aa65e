"""The time of a typed query in this checkout, against that in another, such as an earlier release.

Each searches its own bundle, in a process of its own. They take turns query by query, so that a
busy machine slows both alike. The first pass meets new words, and the second has cached them.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from _clir_commands import ROOT

from mlcl_plugins.clir.search.collection import read_queries

# It uses only what every release since 0.3.0 has.
SEARCHER = """
import json, sys, time
from mlcl_plugins.api import Retriever
retriever = Retriever(sys.argv[1], posterior=True)
for line in sys.stdin:
    query, start = json.loads(line), time.process_time()
    retriever.search(query)
    print(time.process_time() - start, flush=True)
"""


class Searcher:
    def __init__(self, checkout: Path, bundle: Path) -> None:
        command = [sys.executable, "-c", SEARCHER, str(bundle.resolve())]
        self.bundle = bundle
        self.process = subprocess.Popen(
            command,
            cwd=checkout,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def milliseconds(self, query: str) -> float:
        assert self.process.stdout
        print(json.dumps(query), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            sys.exit(f"{self.bundle} could not be searched. Try `mlcl clir search` on it.")
        return 1000 * float(answer)


def main(given: argparse.Namespace) -> None:
    queries = list(read_queries(given.queries).values())
    searchers = [Searcher(ROOT, given.bundle), Searcher(given.other, given.other_bundle)]
    for searcher in searchers:
        searcher.milliseconds("xylofonist")  # which loads what any first query would
    for name in ("First pass", "Second pass"):
        times = np.array([[each.milliseconds(query) for each in searchers] for query in queries])
        for label, average in (("mean", np.mean), ("median", np.median)):
            ours, theirs = average(times, axis=0)
            print(
                f"{name}, {label}: {ours:.2f} ms against {theirs:.2f}, or {ours / theirs:.2f} times"
            )
    for searcher in searchers:
        searcher.process.communicate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path, help="a table of ids and texts")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("other_bundle", type=Path, help="the bundle that it built")
    main(parser.parse_args())
