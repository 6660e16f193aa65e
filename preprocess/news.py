"""Fetch the 52,108 German-English sentence pairs that the benchmarks train translators on.

They are WMT's news tests, FLORES and Tatoeba, as Helsinki-NLP/OPUS-MT-testsets collects them. Each
set has its own licence; use them for research. The folder gets NAME.deu.gz and NAME.eng.gz.
"""

import argparse
import gzip
from pathlib import Path

from _download import fetch, run

from mlcl_plugins.files.errors import note
from mlcl_plugins.files.reading import read_parallel
from mlcl_plugins.files.writing import protect_inputs, whole_folder

REPOSITORY, COMMIT = "Helsinki-NLP/OPUS-MT-testsets", "ac0f19c0be3cb4e0d9450fcb2d7a9847c4bdd180"
SETS = (
    "flores101-devtest",
    "news-test2008",
    "newssyscomb2009",
    *(f"newstest{year}" for year in range(2009, 2021)),
    "tatoeba-test-v2021-08-07",
)


def write_news(source: Path | None, out: Path) -> int:
    """Return the number of pairs."""
    protect_inputs([out], [source])
    pairs = 0
    with whole_folder(out, kind="parallel text", version=1) as (folder, _):
        for name in SETS:
            files = [f"{name}.deu", f"{name}.eng"]
            paths = [fetch(source, REPOSITORY, COMMIT, f"testsets/deu-eng/{f}") for f in files]
            sides = read_parallel(*paths)
            for file, lines in zip(files, sides, strict=True):
                text = "".join(line + "\n" for line in lines)
                (folder / f"{file}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
            pairs += len(sides[0])
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="a local copy of the repository")
    parser.add_argument("--out", type=Path, required=True, help="the folder to write")
    options = parser.parse_args()
    note(f"wrote {write_news(options.source, options.out):,} pairs to {options.out}")


if __name__ == "__main__":
    run(main)
