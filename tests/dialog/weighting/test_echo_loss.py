import math

import torch
from pytest import approx

from mlcl_plugins.dialog.data.tokens import NO_WORD
from mlcl_plugins.dialog.weighting.echo_loss import echo_loss, echoing

WORDS = ["<s>", "_", "$", "<unk>", "I", "i", "like", "tea", "cats", "?"]  # _ pads, $ ends a turn
FORMS = torch.tensor([*[NO_WORD] * 4, 0, 0, 1, 2, 3, NO_WORD])


def forbidden(context, answer):
    """For each place of the answer."""
    said, answered = (
        torch.tensor([[WORDS.index(w) for w in t.split()]]) for t in (context, answer)
    )
    steps = echoing(said, answered, FORMS)[0]
    return [[WORDS[token] for token in said[0, step]] for step in steps]


def test_an_echo_goes_on_as_the_context_does():
    assert forbidden("I like tea ? $", "cats like cats $ _") == [["I"], [], ["tea"], [], []]


def test_neither_the_true_word_nor_punctuation_is_an_echo():
    assert forbidden("I like tea ? $", "i like tea cats $") == [[], [], [], [], []]
    assert forbidden("tea ? cats $", "tea ? i $") == [[], [], [], []]


def test_every_turn_has_a_start_and_case_does_not_matter():
    assert forbidden("I like $ cats $ _", "tea i tea $") == [["I", "cats"], [], ["like"], []]


def test_the_loss_is_the_unlikelihood_of_the_echoes():
    log_probs = torch.tensor([[[0.5, 0.9], [0.75, 1.0]]]).log()
    echoes = torch.tensor([[[True, False], [True, False]]])
    assert echo_loss(log_probs, echoes) == approx(math.log(8))
    assert echo_loss(log_probs, ~echoes).isfinite()
