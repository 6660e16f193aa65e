"""Reproduce docs/results/retrieval.md on mixtures and Kyoto. A rerun goes on where it stopped.

DATA holds multi30k/, kyoto/ and news-de-en/. DING and EDICT are the files of Debian's packages
trans-de-en and edict. Multi30k needs `pip install '.[pretrained]'`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from _clir_commands import ROOT, convert, news
from clir_tables import Tables

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.runs import DEPTH
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.translators.mixture.decoder import WEIGHTS
from mlcl_plugins.clir.translators.mixture.neighbours import DEFAULT_ENCODER
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.clir.tuning.queries import Judgements

SOURCES = ("dictionary", "parallel", "neighbours")
LONG_DOCUMENTS = ("--bm25-k1", 2.4, "--bm25-b", 0.9)  # chosen on Kyoto's dev queries


def print_untuned(collection: Path, folder: Path, index: Index, mixes: list[str]) -> None:
    """Test MAP of the posterior query, with some of a stored mixture's sources left out."""
    texts, whole = read_collection(collection), Mixture.load(folder)
    model = Model(
        weights=Weights(WEIGHTS),
        query_analyser=whole.headwords.analyser,
        document_analyser=index.analyser,
        posterior=True,
    )
    test = texts.splits["test"]
    for mix in mixes:
        absent: dict = {source: None for source in SOURCES if source not in mix}
        translator = QueryTranslator(model, replace(whole, **absent), index)
        queries = (translator.translate(texts.queries[query]).query for query in test)
        found = [
            Judgements.of(grades, index).measure(index.search(query, DEPTH))["map"]
            for query, grades in zip(queries, test.values(), strict=True)
        ]
        print(f"Untuned, {mix}: test MAP {np.mean(found):.4f}", flush=True)


class SourceTables(Tables):
    def multi30k(self, ding: Path) -> None:
        collection, data = self._multi30k(10000), self.work / "multi30k-mix" / "data"
        sources = [*news(self.data, mix=True), "--dictionary", ding, "--encoder", DEFAULT_ENCODER]
        self._recipe("multi30k-mix", collection, *sources, "--loss", "listwise")
        mixes = [*SOURCES, "dictionary + parallel", " + ".join(SOURCES)]
        print_untuned(collection, data / "translator", Index(data / "index"), mixes)

    def kyoto(self, edict: Path) -> None:
        """The costs of `mix` and `parallel` compare a mixture with the embedded translator."""
        collection = convert("kyoto", self.data, self.work / "kyoto", "--even")
        options = ["--parallel", collection / "parallel.ja", collection / "parallel.en"]
        options += ["--query-lang", "ja", "--loss", "listwise"]
        self._recipe("kyoto-bm25", collection, *options, "--dictionary", edict, *LONG_DOCUMENTS)
        options += ["--loss", "ramp"]
        self._recipe("kyoto-mix", collection, *options, "--dictionary", edict)
        data = self.work / "kyoto-mix" / "data"
        mixes = ["dictionary", "parallel", "dictionary + parallel"]
        print_untuned(collection, data / "translator", Index(data / "index"), mixes)
        self._recipe("kyoto-parallel", collection, *options, "--no-mix")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ding", type=Path, help="measure Multi30k, with this dictionary")
    parser.add_argument("--edict", type=Path, help="measure Kyoto, with this dictionary")
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "clir-tables")
    arguments = parser.parse_args()
    if not (arguments.ding or arguments.edict):
        parser.error("give --ding, --edict or both")
    tables = SourceTables(arguments.data, arguments.work)
    if arguments.edict:
        tables.kyoto(arguments.edict)
    if arguments.ding:
        tables.multi30k(arguments.ding)
