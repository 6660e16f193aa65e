"""The index, against another implementation of BM25."""

import random

import bm25s
import numpy as np
import pytest

from mlcl_plugins.clir.forest.compiling import interpreting
from mlcl_plugins.clir.search.index import ABSENT, Bm25, Index, Query
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.text.analyser import Analyser


@pytest.mark.parametrize("given", [{}, {"k1": 2.4, "b": 0.9}, {"k1": 0.5, "b": 0}])
def test_search_agrees_with_bm25s_across_chunks(tmp_path, write, monkeypatch, given):
    monkeypatch.setattr("mlcl_plugins.clir.search.indexing._CHUNK_WORDS", 70)
    rng = random.Random(0)
    texts = [
        [f"w{int(rng.paretovariate(0.7))}" for _ in range(rng.randint(1, 30))] for _ in range(60)
    ]
    corpus = write("corpus", *(f"d{n}\t{' '.join(words)}" for n, words in enumerate(texts)))
    build_index(corpus, tmp_path / "index", Analyser(), Bm25(**given))
    index = Index(tmp_path / "index")
    peer = bm25s.BM25(**{"k1": 1.2, "b": 0.75} | given, method="lucene")
    peer.index(texts, show_progress=False)
    for words in texts[:20]:
        theirs = peer.get_scores(words)
        documents, scores = index.search(index.query(" ".join(words)), 10)
        assert scores == pytest.approx(theirs[documents], rel=1e-5)
        assert scores == pytest.approx(np.sort(theirs[theirs > 0])[::-1][:10], rel=1e-5)
    assert index.find(["d59", "d5", "d590", ""]).tolist() == [59, 5, -1, -1]


@pytest.fixture(scope="module")
def zipfian(tmp_path_factory):
    """Short documents over few words, so that many tie, and enough for several windows."""
    folder, rng = tmp_path_factory.mktemp("zipfian"), np.random.default_rng(0)
    texts = ((300 ** rng.random(rng.integers(1, 9))).astype(int) for _ in range(9000))
    lines = (f"d{n}\t{' '.join(f'w{word}' for word in text)}\n" for n, text in enumerate(texts))
    (folder / "corpus.tsv").write_text("id\ttext\n" + "".join(lines))
    build_index(folder / "corpus.tsv", folder / "index", Analyser())
    return Index(folder / "index")


def test_skipping_gives_the_exhaustive_ranking_to_the_last_digit(zipfian):
    rng = np.random.default_rng(1)
    for _ in range(600):
        terms = rng.choice(len(zipfian.terms), rng.choice([0, 1, 2, 3, 8, 40, 200]), replace=False)
        spread = rng.choice([0, 1e-7, 1, 6, 30])  # from ties and near ties to lopsided weights
        query = Query(terms.astype(np.int32), np.exp(-spread * abs(rng.normal(size=len(terms)))))
        if rng.random() < 0.6:
            groups = rng.integers(len(terms) // 3 + 1, size=len(terms))
            query = query._replace(groups=groups, tie_breaker=rng.choice([0, 0.3, 1]))
        depth = int(rng.choice([1, 2, 10, 100]))
        best = zipfian.search_exhaustively(query, 1).documents
        without = best[0] if len(best) and rng.random() < 0.3 else ABSENT
        expected = zipfian.search_exhaustively(query, depth, without=without)
        found = zipfian.search(query, depth, without=without)
        with interpreting():
            uncompiled = zipfian.search(query, depth, without=without)
        for ranking in (found, uncompiled):
            assert ranking.documents.tolist() == expected.documents.tolist()
            assert ranking.scores.tolist() == expected.scores.tolist()


def test_a_score_is_the_sum_of_its_terms_values(zipfian):
    query = zipfian.query("w1 w7 w7 w250")
    documents, scores = zipfian.search(query, 50)
    parts = [
        weight * zipfian.values(term, documents) for term, weight in zip(*query[:2], strict=True)
    ]
    assert sum(parts) == pytest.approx(scores)
