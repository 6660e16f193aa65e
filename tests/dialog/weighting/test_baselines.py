import math

import numpy as np
from pytest import approx

from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged
from mlcl_plugins.dialog.weighting import baselines


def test_rw_lowers_common_responses():
    # Mean log bigram counts are ln 2, ln 2 and 0, whose mean is 2/3 ln 2. Lengths are equal.
    weights = baselines.reweighting(Ragged.of([[4, EOS], [4, EOS], [5, EOS]]))
    assert weights == approx([(math.exp(-1.5) + 1) / 2] * 2 + [1])


def test_df_compares_mean_vectors():
    pairs = Pairs(Ragged.of([[4, 5, EOS], [4, EOS]]), Ragged.of([[4, EOS], [5, EOS]]))
    assert baselines.topical_similarity(pairs, np.eye(6), np.eye(6)) == approx([0.5**0.5, 0])
