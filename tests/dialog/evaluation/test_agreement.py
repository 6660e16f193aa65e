import numpy as np

from mlcl_plugins.dialog.evaluation.agreement import fleiss_kappa


def test_kappa_is_undefined_for_one_rater_or_one_category():
    assert fleiss_kappa(np.array([[1, 0, 0], [0, 1, 0]])) is None
    assert fleiss_kappa(np.array([[3, 0, 0], [3, 0, 0]])) is None
