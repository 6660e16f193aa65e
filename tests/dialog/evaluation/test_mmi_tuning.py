import numpy as np
from pytest import approx

from mlcl_plugins.dialog.evaluation.mmi_tuning import tune
from mlcl_plugins.dialog.generator.mmi import MmiWeights


def test_mmi_tuning_takes_the_best_bleu_of_a_fitting_length():
    # forward, backward, length; the third has the best BLEU-2 but is twice too long
    scores = np.array([[[-1, -9, 10], [-3, -4, 10], [-9, -9, 20]]], dtype=float)
    overlap = np.array(
        [[[5, m, 0, n, n - 1, n - 2, n, 10] for m, n in ((1, 10), (3, 10), (9, 20))]]
    )
    tuned = tune(scores, overlap)
    assert tuned.weights == MmiWeights(0.5, 0.0)  # the first λ on the grid above 2/5
    assert (tuned.bleu2, tuned.length_ratio) == approx((100 / 3, 1))
