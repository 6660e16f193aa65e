"""Multi30k task 2 as a cross-language collection.

A document is an image's five captions in one language, and its query is the five that other
people wrote in the other. Train images give the tuning and dev queries, val images the test
queries. The captions are by Elliott, Frank, Sima'an and Specia (2016) and Young et al. (2014),
for non-commercial research and education.
"""

import argparse
import random
from pathlib import Path

from _beir import write_collection
from _download import fetch, run

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_parallel

REPOSITORY, COMMIT = "multi30k/dataset", "a3d2e0d26b56f3846f66a952536ffed4e401d05a"


def captions(source: Path | None, part: str, language: str) -> dict[str, str]:
    """Each image's five captions, one on each line."""
    names = [f"image_splits/{part}_images.txt"]
    names += [f"raw/{part}.{number}.{language}.gz" for number in range(1, 6)]
    paths = [fetch(source, REPOSITORY, COMMIT, f"data/task2/{name}") for name in names]
    rows = zip(*read_parallel(*paths), strict=True)
    return {image.removesuffix(".jpg"): "\n".join(lines) for image, *lines in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="a local copy of the repository")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--query-lang", choices=["de", "en"], default="de")
    parser.add_argument("--tuning-queries", type=int, default=1000)
    parser.add_argument("--dev-queries", type=int, default=1000)
    options = parser.parse_args()

    document_language = "en" if options.query_lang == "de" else "de"
    documents = captions(options.source, "train", document_language)
    documents |= captions(options.source, "val", document_language)
    train = captions(options.source, "train", options.query_lang)
    test = captions(options.source, "val", options.query_lang)
    # Dev comes first, so that it is the same for every number of tuning queries.
    images = random.Random(0).sample(list(train), len(train))
    wanted = options.dev_queries + options.tuning_queries
    if min(options.dev_queries, options.tuning_queries) < 1 or wanted > len(images):
        raise InputError(f"ask for 1 to {len(images):,} tuning and dev queries in all.")
    splits = {
        "train": images[options.dev_queries : wanted],
        "dev": images[: options.dev_queries],
        "test": list(test),
    }
    texts = train | test
    write_collection(
        options.out,
        documents,
        {f"q{image}": texts[image] for chosen in splits.values() for image in chosen},
        {split: {f"q{image}": {image: 1} for image in chosen} for split, chosen in splits.items()},
    )


if __name__ == "__main__":
    run(main)
