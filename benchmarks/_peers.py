"""Other ways to find the top k, each on one thread."""

import json
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np
from clir_dense import MODEL

from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.files.reading import numbered_lines


def array_search(index: Index, depth: int) -> Callable[[Query], object]:
    """bm25s's way, with weights, which it lacks. Its three arrays are the same as ours by term."""
    from bm25s.numba.selection import topk

    def search(query: Query) -> object:
        scores = _add_up(*index.by_term, query.terms, query.weights.astype(np.float32), index.size)
        return topk(scores, depth, backend="numba")

    return search


@numba.njit
def _add_up(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    size: int,
) -> np.ndarray:
    scores = np.zeros(size, np.float32)
    for k, term in enumerate(terms):
        for at in range(np.uint64(indptr[term]), np.uint64(indptr[term + 1])):
            scores[np.uint32(indices[at])] += weights[k] * data[at]
    return scores


def tantivy_search(
    corpus: Path, folder: Path, index: Index, depth: int
) -> Callable[[Query], object]:
    """Boosted terms, without positions and without counting the matches."""
    import tantivy

    schema = tantivy.SchemaBuilder().add_text_field("text", index_option="freq").build()
    folder.mkdir(exist_ok=True)
    theirs = tantivy.Index(schema, str(folder))
    if theirs.searcher().num_docs != index.size:
        writer = theirs.writer(1_000_000_000, 1)
        for _, line in numbered_lines(corpus):
            writer.add_document(tantivy.Document(text=json.loads(line)["text"]))
        writer.commit()
        writer.wait_merging_threads()
        theirs.reload()
    searcher, build = theirs.searcher(), tantivy.Query

    def search(query: Query) -> object:
        terms = (build.term_query(schema, "text", index.surfaces[t], "freq") for t in query.terms)
        boosted = map(build.boost_query, terms, query.weights.tolist())
        either = build.boolean_query([(tantivy.Occur.Should, term) for term in boosted])
        return searcher.search(either, depth, count=False).hits

    return search


def dense_search(size: int, depth: int) -> Callable[[str], object]:
    """The documents' vectors are random, since their values do not change the time."""
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(1)
    encoder = SentenceTransformer(MODEL, device="cpu")
    vectors = np.random.default_rng(0).random((size, len(encoder.encode("a"))), np.float32)

    def search(text: str) -> object:
        scores = vectors @ encoder.encode(text, normalize_embeddings=True, show_progress_bar=False)
        best = np.argpartition(-scores, depth)[:depth]
        return best[np.argsort(-scores[best])]

    return search
