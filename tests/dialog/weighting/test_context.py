import numpy as np
from pytest import approx

from mlcl_plugins.dialog.weighting.context import context_scores, word_gains


def test_a_word_has_the_gains_of_the_tokens_that_end_in_it():
    spans = np.array([[0, 2], [2, 6], [6, 8], [8, 10]])  # "it| isn|'t|!!", as "it is n't ! !"
    ends = np.array([2, 5, 8, 9, 10])
    assert word_gains(np.array([1.0, 2, 4, 8]), spans, ends).tolist() == [1, 0, 6, 0, 8]


def test_a_borrowed_word_keeps_its_gain_and_borrowed_phrases_score_lowest():
    turns = [["seen", "any", "films", "?"], ["star", "wars", "!"]]
    words = ["star", ",", "wars", "jedi", "films", "any", "star", "sabre", "?", "dull"]
    gains = np.array([5.0, 1, 5, 5, 5, -1, 5, 9, 4, -9])
    # Punctuation does not break a phrase, and the end of a turn does.
    expected = [0, 0.5, 0, 0.9, 0.9, 0.3, 0.9, 1, 0.8, 0]
    assert context_scores(gains, words, turns) == approx([*expected, np.mean(expected)])
    across = context_scores(np.array([5.0, 5]), ["films", "star"], turns)
    assert across == approx([0.4, 0.9, 0.65])
    assert context_scores(np.array([5.0, 5]), ["yeah", "jedi"], turns) == approx([0.4, 0.9, 0.65])
