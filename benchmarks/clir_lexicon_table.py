"""The size of Model 1's table for the parallel text of clir_sizes.py, and the memory with it.

The table is most of the embedded translator's memory, and training updates it in place. Building
it alone takes a small part of the training's time.
"""

import argparse
import json
import resource
import time

import numpy as np
from clir_sizes import SENTENCE_WORDS, VOCABULARY

from mlcl_plugins.clir.forest.packed import starts
from mlcl_plugins.clir.translators.model_one import ModelOne, Texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=1_800_000)
    sentences = parser.parse_args().sentences
    random = np.random.default_rng(0)
    start = starts(random.integers(*SENTENCE_WORDS, sentences))
    source = Texts(start, (VOCABULARY ** random.random(start[-1])).astype(np.int32))
    target = Texts(start.copy(), source.words.copy())
    model = ModelOne(source, target, (VOCABULARY, VOCABULARY))
    table = model.first_table()
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    sizes = {"sentences": sentences, "words": len(source.words), "pairs": len(table.values)}
    print(json.dumps(sizes | {"cpu_seconds": time.process_time(), "peak_gib": peak_gib}))


if __name__ == "__main__":
    main()
