import numpy as np
import pytest
import torch

from mlcl_plugins.clir.candidates.lists import text_list
from mlcl_plugins.clir.forest.packed import Names
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.clir.tuning.losses import structured_loss
from mlcl_plugins.clir.tuning.proxy import find_rivals
from mlcl_plugins.clir.tuning.queries import Batcher, Judgements
from mlcl_plugins.text.analyser import Analyser


@pytest.fixture
def batch(write, tmp_path):
    """Two queries that are each temple, zen or garden. For temple, d0 ranks first and d29 last."""
    rows = [f"d{n}\ttemple {'zen ' * n}" for n in range(30)]
    build_index(write("corpus.tsv", *rows, "far\tgarden"), tmp_path / "index", Analyser("en"))
    names = Names()
    texts = [(text, {text: 1.0}) for text in ("temple", "zen", "garden")]
    forest = text_list(texts, "list", names)
    return Batcher(Index(tmp_path / "index"), names.words).batch([[forest], [forest]])


def test_rivals_outrank_the_relevant_document_or_follow_it_closely(batch):
    index = batch.index
    judged = [Judgements.of(grades, index) for grades in ({"d2": 2, "d0": 1}, {"d29": 1})]
    rivals = find_rivals(batch, np.array([1.0, 0, 0] * 2), judged)
    assert rivals.ranks.tolist() == [2, 30]
    expected = [
        index.scores(index.query(word))[documents].mean()
        for documents in ([1, 3, 4, 5, 6, 7], list(range(20)))
        for word in ("temple", "zen", "garden")
    ]
    assert rivals.gains == pytest.approx(expected)


def test_a_query_counts_by_its_weight(batch):
    """Hope is temple and fear is garden. The first query's loss is 1, and the second's is 3."""
    weights, gains = torch.zeros(3, dtype=torch.float64), np.array([1.0, 0.5, 0, 3, 1, 0])
    loss = structured_loss(weights, batch, gains, ramp=True, query_weights=np.array([1, 0.5]))
    assert loss.item() == pytest.approx(1 + 3 / 2)
