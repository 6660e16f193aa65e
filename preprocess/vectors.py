"""Write word vectors for the embedding metrics, from a model of spaCy's (MIT).

The words are the commonest ones in the responses of the tables PAIRS that the model has a vector
for. The output is word2vec text, with two decimals. This needs `pip install spacy`.
"""

import argparse
import gzip
import itertools
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from _download import download, run

from mlcl_plugins.dialog.data.pairs import open_pairs
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.writing import protect_inputs, whole_file
from mlcl_plugins.text.segmenters import jieba_words

# Each language's model, and how many of its words the published results use.
MODELS = {"en": ("en_core_web_md-3.5.0", 20_000), "zh": ("zh_core_web_md-3.8.0", 8_000)}
RELEASES = "https://github.com/explosion/spacy-models/releases/download"

_ENGLISH_WORD = re.compile(r"[a-z0-9]+|'[a-z]+|\S")

Vectors = Mapping[str, Sequence[float]]


def by_frequency(texts: Iterable[str], lang: str) -> list[str]:
    """Ties keep the order of the text."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(jieba_words(text) if lang == "zh" else _ENGLISH_WORD.findall(text.lower()))
    return [word for word, _ in counts.most_common()]


def spacy_vectors(model: Path, words: Iterable[str]) -> Vectors:
    """The vectors that a model's wheel or folder has for these words, in their order."""
    try:
        from spacy.vocab import Vocab
    except ImportError:
        raise InputError("reading the model needs spaCy. Run `pip install spacy`.") from None
    if zipfile.is_zipfile(model):
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(model) as wheel:
            wheel.extractall(folder)
            return spacy_vectors(Path(folder), words)
    found = list(model.glob("**/vocab/key2row"))
    if len(found) != 1:
        raise InputError(f"{model} is not one spaCy model. Give a model's wheel or folder.")
    vocab = Vocab().from_disk(found[0].parent)
    return {word: vocab.get_vector(word) for word in words if vocab.has_vector(word)}


def write_vectors(out: Path, vectors: Vectors, limit: int) -> int:
    """Write the first `limit`, gzipped if the name says so, and return how many there were."""
    kept = list(itertools.islice(vectors.items(), limit))
    if not kept:
        raise InputError("the model has none of the responses' words. Check --lang.")
    lines = [f"{len(kept)} {len(kept[0][1])}"]
    lines += [" ".join([word, *(f"{value:.2f}" for value in vector)]) for word, vector in kept]
    content = "".join(line + "\n" for line in lines).encode()
    with whole_file(out, "wb") as stream:
        stream.write(gzip.compress(content, 6, mtime=0) if out.suffix == ".gz" else content)
    return len(kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", metavar="PAIRS", nargs="+", type=Path)
    parser.add_argument("--lang", choices=MODELS, default="en")
    parser.add_argument("--source", type=Path, help="a model's wheel or folder, not to download it")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    protect_inputs([options.out], [*options.tables, options.source])

    name, limit = MODELS[options.lang]
    responses = (row.cells["response"] for table in options.tables for row in open_pairs(table))
    words = by_frequency(responses, options.lang)
    wheel = f"{name}-py3-none-any.whl"
    model = options.source or download(f"{RELEASES}/{name}/{wheel}", Path("spacy", wheel))
    count = write_vectors(options.out, spacy_vectors(model, words), limit)
    note(f"wrote {count:,} vectors to {options.out}")


if __name__ == "__main__":
    run(main)
