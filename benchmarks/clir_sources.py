"""Reproduce docs/results/retrieval.md on mixtures and Kyoto. A rerun goes on where it stopped.

DATA holds multi30k/, xquad/ and kyoto/. DING and EDICT are the files of Debian's packages
trans-de-en and edict.
"""

import argparse
from pathlib import Path

import numpy as np
from _clir_commands import ROOT, convert, news
from _untuned import untuned
from clir_tables import Tables

from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.search.measures import MEASURES, randomisation_test
from mlcl_plugins.clir.search.scoring import PLAIN, STRUCTURED
from mlcl_plugins.workflows.clir.translation.mixing import Sources


def average_precision(hits: list[str], grades: dict[str, int]) -> float:
    found = np.array([grades.get(hit, 0) for hit in hits], np.int64)
    return MEASURES["map"](found, np.array(sorted(grades.values(), reverse=True)))


class SourceTables(Tables):
    def scorings(self, name: str, dictionary: Path, language: str, *options: str) -> None:
        """Test MAP with a dictionary alone, untuned: by the plain sum, and by the default."""
        collection = read_collection(convert(name, self.data, self.work / name, *options))
        sources, work = Sources((), [dictionary], (), None, None), self.work / f"{name}-untuned"
        test, found = collection.splits["test"], []
        for scoring in (PLAIN, STRUCTURED):
            search = untuned(collection.corpus, sources, language, work, scoring)
            hits = (search(collection.queries[query]) for query in test)
            found.append(np.array(list(map(average_precision, hits, test.values()))))
        plain, default, p = found[0].mean(), found[1].mean(), randomisation_test(*found)
        print(f"{name}: plain {plain:.4f}, default {default:.4f}, p = {p:.4f}", flush=True)

    def multi30k(self, ding: Path) -> None:
        sources = [*news(self.data, mix=True), "--dictionary", ding]
        options = ["--loss", "listwise", "--epochs", 2]
        self._recipe("multi30k-mix", self._multi30k(10000), *sources, *options)

    def kyoto(self) -> None:
        collection = convert("kyoto", self.data, self.work / "kyoto", "--even")
        options = ["--parallel", collection / "parallel.ja", collection / "parallel.en"]
        self._recipe("kyoto-mix", collection, *options, "--query-lang", "ja")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ding", type=Path, help="measure Multi30k and XQuAD, untuned")
    parser.add_argument("--edict", type=Path, help="measure Kyoto, untuned")
    parser.add_argument(
        "--recipe", action="store_true", help="tune on Kyoto, and with --ding on Multi30k"
    )
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "clir-tables")
    arguments = parser.parse_args()
    if not (arguments.ding or arguments.edict or arguments.recipe):
        parser.error("give --ding, --edict or --recipe")
    tables = SourceTables(arguments.data, arguments.work)
    if arguments.ding:
        tables.scorings("xquad", arguments.ding, "de")
        tables.scorings("multi30k", arguments.ding, "de")
    if arguments.edict:
        tables.scorings("kyoto", arguments.edict, "ja", "--even")
    if arguments.recipe and arguments.ding:
        tables.multi30k(arguments.ding)
    if arguments.recipe:
        tables.kyoto()
