"""CPU time and peak memory of retrieval's commands on long queries, long documents and much
parallel text, each at two or three sizes that differ tenfold.

The text is synthetic: independent draws from a Zipfian vocabulary. That has more distinct pairs
of words than prose, so it is a hard case for the embedded translator.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from _clir_commands import Finished, run

from mlcl_plugins.files.writing import write_lines

VOCABULARY, _DOCUMENT_WORDS = 100_000, 3_000
SENTENCE_WORDS = (5, 50)  # 27 on average, about as in Europarl


def long_query(work: Path, words: int) -> Finished:
    """One sentence in each split, and a translation without alignments."""
    (query,) = _texts(1, (words, words + 1))
    return _prepare(work, [_spell(query, "t")], _spell(query, "s"), _spell(query, "t"))


def long_documents(work: Path, documents: int) -> Finished:
    texts = _texts(documents, (_DOCUMENT_WORDS, _DOCUMENT_WORDS + 1))
    return _prepare(work, (_spell(text, "t") for text in texts), "s1", "t1")


def parallel_text(work: Path, sentences: int) -> Finished:
    """The target is the source, word for word, in other letters."""
    for side in "st":
        write_lines(work / side, (_spell(text, side) for text in _texts(sentences, SENTENCE_WORDS)))
    write_lines(work / "queries" / "dev.ids", ["q"])
    write_lines(work / "queries" / "dev.source", ["s1 s2"])
    parallel = ["--parallel", work / "s", work / "t", "--no-mix"]
    return run("mlcl", "clir", "lattices", work / "queries", *parallel, "--out", work / "out")


CASES = {
    "long_query": (long_query, (300, 3_000, 30_000)),
    "long_documents": (long_documents, (600, 6_000)),
    "parallel_text": (parallel_text, (180_000, 1_800_000)),
}


def _texts(count: int, lengths: tuple[int, int]) -> Iterator[list[int]]:
    random = np.random.default_rng(0)
    for length in random.integers(*lengths, count).tolist():
        yield (VOCABULARY ** random.random(length)).astype(int).tolist()


def _spell(words: list[int], letter: str) -> str:
    return letter + f" {letter}".join(map(str, words))


def _prepare(work: Path, documents: Iterable[str], query: str, translation: str) -> Finished:
    write_lines(work / "c/corpus.tsv", (f"d{n}\t{text}" for n, text in enumerate(documents)))
    write_lines(work / "c/queries.tsv", (f"{split}\t{query}" for split in ("train", "dev")))
    for split in ("train", "dev"):
        write_lines(work / f"c/qrels/{split}.tsv", [f"{split} 0 d0 1"])
        write_lines(work / f"t/{split}.ids", [split])
        write_lines(work / f"t/{split}.candidates", [translation])
    folders = [work / "c", "--candidates", work / "t", "--out", work / "data"]
    return run("mlcl", "clir", "prepare", *folders)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(CASES))
    parser.add_argument("--size", type=int, action="append", help="instead of the usual ones")
    arguments = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    for name in [arguments.only] if arguments.only else CASES:
        case, sizes = CASES[name]
        for place, size in enumerate([100, *(arguments.size or sizes)]):
            with tempfile.TemporaryDirectory() as work:
                finished = case(Path(work), size)
            if place:  # the first, tiny run lets numba compile
                cost = {"cpu_seconds": finished.cpu_seconds, "peak_gib": finished.peak_gib}
                print(json.dumps({"case": name, "size": size} | cost), flush=True)


if __name__ == "__main__":
    main()
