"""The index, against another implementation of BM25."""

import random

import bm25s
import numpy as np
import pytest

from mlcl_plugins.clir.search.index import Index, build_index
from mlcl_plugins.text.analyser import Analyser


def test_search_agrees_with_bm25s_across_chunks(tmp_path, write, monkeypatch):
    monkeypatch.setattr("mlcl_plugins.clir.search.index._CHUNK_WORDS", 70)
    rng = random.Random(0)
    texts = [
        [f"w{int(rng.paretovariate(0.7))}" for _ in range(rng.randint(1, 30))] for _ in range(60)
    ]
    corpus = write("corpus", *(f"d{n}\t{' '.join(words)}" for n, words in enumerate(texts)))
    build_index(corpus, tmp_path / "index", Analyser())
    index, peer = Index(tmp_path / "index"), bm25s.BM25(k1=1.2, b=0.75, method="lucene")
    peer.index(texts, show_progress=False)
    for words in texts[:20]:
        theirs = peer.get_scores(words)
        documents, scores = index.search(index.query(" ".join(words)), 10)
        assert scores == pytest.approx(theirs[documents], rel=1e-5)
        assert scores == pytest.approx(np.sort(theirs[theirs > 0])[::-1][:10], rel=1e-5)
    assert index.find(["d59", "d5", "d590", ""]).tolist() == [59, 5, -1, -1]
