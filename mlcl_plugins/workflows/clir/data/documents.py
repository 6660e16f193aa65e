"""The index of the documents, which translation, labels, tuning and the bundle share."""

from pathlib import Path

from mlcl_plugins.clir.search.collection import find_corpus
from mlcl_plugins.clir.search.index import LUCENES, Bm25, Index
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.clir.search.scoring import PLAIN, STRUCTURED
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.text.analyser import Analyser

_MAX_K1 = 100


def write_index(
    collection: Path,
    out: Path,
    *,
    doc_lang: str,
    pretokenized: bool,
    stopwords: Path | None = None,
    no_stopwords: bool = False,
    bm25_k1: float = LUCENES.k1,
    bm25_b: float = LUCENES.b,
    structured: bool = False,
) -> Index:
    """`collection` is a folder, or a table of documents.

    A mixture's index is `structured`. Any other translator's has the poster's plain scoring.
    """
    protect_inputs([out], [collection, stopwords])
    if not 0 <= bm25_k1 <= _MAX_K1:
        raise InputError(f"--bm25-k1 is {bm25_k1}. Give 0 to {_MAX_K1}, such as 1.2.")
    if not 0 <= bm25_b <= 1:
        raise InputError(f"--bm25-b is {bm25_b}. Give 0 to 1, such as 0.75.")
    if stopwords and no_stopwords:
        raise InputError("--stopwords contradicts --no-stopwords. Give one of them.")
    analyser = Analyser(doc_lang, pretokenized, read_lines(stopwords) if stopwords else ())
    if not stopwords and not no_stopwords:
        analyser = analyser.with_usual_stopwords()
    scoring = STRUCTURED if structured else PLAIN
    build_index(find_corpus(collection), out, analyser, Bm25(bm25_k1, bm25_b), scoring)
    return Index(out)
