import math

import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from torch import tensor

from mlcl_plugins.dialog.calibrator import losses as calibrator
from mlcl_plugins.dialog.generator.network import KeywordMemory
from mlcl_plugins.dialog.generator.softmax import output_nll
from mlcl_plugins.dialog.weighting.losses import (
    Spread,
    contrast_weights,
    keyword_loss,
    pair_weights,
    weighted_nll,
)


def test_eq4_is_the_cross_entropy_of_true_and_false_pairs():
    true, false = tensor([0.8, 0.5]).logit(), tensor([0.25]).logit()
    assert calibrator.negative_sampling_loss(true, false) == approx(-math.log(0.8 * 0.5 * 0.75))


def test_eq5_skips_responses_without_a_level():
    loss = calibrator.pointwise_loss(tensor([0.5, 0.9, 0.1]), tensor([0.75, math.nan, 0.0]))
    assert loss == approx(0.0625 + 0.01)


def test_eq6_wants_a_margin_of_one_level():
    loss = calibrator.pairwise_loss(tensor([0.9, 0.5, 0.2]), tensor([0.1, 0.4, 0.6]))
    assert loss == approx(0 + 0.15 + 0.65)


def test_teacher_loss_has_soft_targets():
    logits = tensor([[0.8, 0.5, 0.5], [0.5, 0.5, 0.5]]).logit()
    loss = calibrator.teacher_loss(logits, tensor([[0.75, 0.9], [0.5, math.nan]]))
    assert loss == approx(-0.75 * math.log(0.8) - 0.25 * math.log(0.2) + math.log(2) + 0.16)


def test_a_tie_is_half_a_preference():
    assert calibrator.preferences(tensor([2, 1, 0]), tensor([1, 1, 1])) == 1.5


def test_rc_loss_sends_no_gradient_to_the_weights():
    nll = tensor([[1.0, 2.0, 0.0]], requires_grad=True)
    weights = tensor([[0.5, 0.25, 9.0]], requires_grad=True)
    loss = weighted_nll(nll, weights)
    loss.backward()
    assert loss == 1.0
    assert weights.grad is None


def test_contrast_standardises_over_words_only():
    scores, words = tensor([[0.2, 0.6, 0.9, 0.0]]), tensor([[True, True, False, False]])
    weights = contrast_weights(scores, words, temperature=1.0)
    assert weights[0].tolist() == approx([1 / math.e, math.e, 1, 1])


def test_contrast_clips_then_applies_the_temperature():
    scores = tensor([0.0, 0.55, 1.0])
    weights = contrast_weights(scores, scores >= 0, temperature=0.5, spread=Spread(0.5, 0.1))
    assert weights.log().tolist() == approx([-4, 1, 4], abs=1e-5)


def test_pair_weights_standardise_and_clip():
    # Mean 0.4 and deviation 0.2.
    assert pair_weights(torch.tensor([0.2, 0.6]), contrast=0.5).tolist() == pytest.approx(
        [math.exp(-0.5), math.exp(0.5)]
    )
    far = pair_weights(torch.tensor([0.9]), contrast=0.5, spread=Spread(0.5, 0.1))
    assert far.item() == pytest.approx(math.e)


def test_equal_scores_give_contrast_weights_of_one():
    scores = torch.full((1, 3), 0.5)
    assert contrast_weights(scores, scores > 0, temperature=1.0).tolist() == [[1, 1, 1]]


def test_eq10():
    memory = KeywordMemory(size=2, dim=2, hidden=1)
    memory.vectors.data = tensor([[1.0, 0.0], [1.0, -1.0]])
    memory.project.weight.data = tensor([[1.0], [3.0]])
    alignments, summary = memory(tensor([0.5]))
    first, second = math.tanh(0.5), math.tanh(-1.0)
    assert alignments.tolist() == approx([first, second])
    assert summary.tolist() == approx([(first + second) / 2, -second / 2])
    torch.testing.assert_close(memory.summary(tensor([[0.5]]))[0], summary)


def test_eq11_counts_each_keyword_at_each_real_step():
    alignments = tensor([[[0.0, 0.3, math.log(2)], [math.log(1.5), 0.3, 0.0], [1.0, 1.0, 1.0]]])
    loss = keyword_loss(alignments, tensor([[0, 2, -1]]), keep=tensor([[True, True, False]]))
    assert loss == approx(-(1 / 2 + 2 / 3 + 3 / 5 + 1 / 2))


@pytest.mark.parametrize("scale", [1, 100])
def test_the_fused_softmax_matches_autograd(scale):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((6, 3), (9, 3), (9,))]
    targets, upstream = torch.randint(9, (6,)), torch.rand(6)
    features, weight, bias = inputs
    ours = output_nll(features * scale, weight, bias, targets)
    theirs = F.cross_entropy(F.linear(features * scale, weight, bias), targets, reduction="none")
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-5)
    gradients = [torch.autograd.grad(loss @ upstream, inputs) for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
