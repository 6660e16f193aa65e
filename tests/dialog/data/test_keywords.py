import numpy as np
from pytest import approx
from scipy.sparse import csr_array

from mlcl_plugins.dialog.data.keywords import keywords_of, page_rank, text_rank


def test_page_rank_on_a_star():
    # centre = 0.15 + 0.85 * 2 * leaf and leaf = 0.15 + 0.85 * centre / 2
    ranks = page_rank(csr_array(np.array([[0.0, 1, 1], [1, 0, 0], [1, 0, 0]])))
    assert ranks == approx(np.array([54, 28.5, 28.5]) / 37, rel=1e-5)


def test_keywords_are_the_best_connected_words():
    ranks = text_rank(lambda: [["red", "tea"], ["green", "tea", "!"], ["tea", "hot"]])
    assert keywords_of(["hot", "!", "tea", "hot"], ranks) == ["tea", "hot"]
