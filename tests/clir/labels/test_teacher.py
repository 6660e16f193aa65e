import zipfile
from pathlib import Path

import numpy as np
import pytest

from mlcl_plugins.clir.labels import teacher, vectors
from mlcl_plugins.clir.labels.teacher import cosines, passages, soft_labels
from mlcl_plugins.clir.labels.vectors import VectorStore, text_key


@pytest.mark.parametrize("text", ["Short one. " * 200, "word " * 500, "京都" * 500])
def test_passages_fit_and_lose_nothing(text):
    found = passages(text, 100, lambda text: 300)
    assert all(len(passage) <= 300 for passage in found)
    assert "".join(found).replace(" ", "") == text.replace(" ", "")
    assert passages(text, 2, lambda text: 300) == found[:2] and len(found) < 10
    assert {passage[-1] for passage in found} == {text.strip()[-1]}


def test_a_document_scores_as_its_nearest_passage(monkeypatch):
    monkeypatch.setattr(teacher, "_CELLS", 12)
    random = np.random.default_rng(0)
    queries, rows = random.normal(size=(70, 4)), random.normal(size=(7, 4))
    spans = (range(0, 1), range(1, 5), range(5, 7))
    expected = [[max(query @ rows[at] for at in span) for span in spans] for query in queries]
    found = list(cosines(queries, rows, np.array([0, 1, 5])))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_words_settle_what_cosines_leave_open_in_any_units():
    dense, lexical = np.array([0.80, 0.81, 0.1, 0.1]), np.array([9.0, 2.0, 10.0, 0.0])
    best, shares = soft_labels(dense, lexical)
    assert best[0] == 0 and shares.sum() == pytest.approx(1) and (np.diff(shares) <= 0).all()
    np.testing.assert_allclose(soft_labels(dense / 10 + 0.9, lexical * 50).shares, shares)
    assert soft_labels(dense, np.zeros(4)).documents[0] == 1


def test_encoding_goes_on_after_a_kill(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "_CHUNK", 2)
    texts, encoded = ["a" * size for size in (1, 5, 2, 4, 3, 5)], []

    def encode(chunk):
        encoded.append([len(text) for text in chunk])
        if len(encoded) == 2:
            raise KeyboardInterrupt
        return np.array([[len(text), 1] for text in chunk])

    def fill(encoder="one"):
        store = VectorStore(tmp_path, encoder)
        store.fill(texts, "query", encode, lacking=5)
        return store.vectors([text_key(text, "query") for text in texts])[:, 0].tolist()

    with pytest.raises(KeyboardInterrupt):
        fill()
    assert fill() == fill() == [1, 5, 2, 4, 3, 5]
    assert encoded == [[5, 4], [3, 2], [3, 2], [1]]
    fill("another")
    assert len(encoded) == 7


def test_the_vectors_of_release_0_3_0_are_not_encoded_again(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("vectors-1.zip")) as archive:
        archive.extractall(tmp_path)
    keys = [text_key(text, "query") for text in ("tea", "coffee")]
    for _ in range(2):
        assert VectorStore(tmp_path, "one").vectors(keys).tolist() == [[3, 1], [6, 1]]
