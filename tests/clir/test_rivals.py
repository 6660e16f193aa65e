import numpy as np
import pytest

from mlcl_plugins.clir.candidates.lists import text_list
from mlcl_plugins.clir.forest.packed import Names
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.indexing import build_index
from mlcl_plugins.clir.tuning.proxy import rival_gains
from mlcl_plugins.clir.tuning.queries import Batcher, Judgements
from mlcl_plugins.text.analyser import Analyser


def test_rivals_are_the_irrelevant_hits_of_the_best_translation(write, tmp_path):
    corpus = write("corpus.tsv", "good\ttemple zen", "rival\ttemple garden", "far\tzen garden")
    build_index(corpus, tmp_path / "index", Analyser("en"))
    index, names = Index(tmp_path / "index"), Names()
    forest = text_list([(text, {}) for text in ("temple", "zen", "garden")], "list", names)
    batch = Batcher(index, names.words).batch([[forest]])
    gains = rival_gains(batch, np.array([1.0, 0, 0]), [Judgements.of({"good": 1}, index)])
    bm25 = np.log(1 + 1.5 / 2.5) / (1 + 1.2)  # of a word in two of three equally long documents
    assert gains == pytest.approx([bm25 / 50, 0, bm25 / 50])
