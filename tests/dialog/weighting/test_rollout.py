import itertools
from argparse import Namespace
from types import SimpleNamespace

import pytest
import torch
from pytest import approx
from scipy.stats import chisquare

from mlcl_plugins.dialog.calibrator.network import RankCalibrator
from mlcl_plugins.dialog.data.tokens import EOS, NEVER_GENERATED, PAD
from mlcl_plugins.dialog.generator.sampling import BLOCK, OutputSampler, draw, draw_from_logits
from mlcl_plugins.dialog.weighting.rollout import Rollouts, sample, token_scores

A, B = 4, 5
QUERIES = torch.tensor([[A, B, B, EOS], [B, EOS, PAD, PAD]])
RESPONSES = torch.tensor([[B, EOS, PAD], [A, B, EOS]])
LONGEST = 4


def random_model(arch):
    from fairseq import models

    import mlcl_plugins._register  # noqa: F401
    from mlcl_plugins.tasks.dialog_folder import dictionary_of

    dictionary = dictionary_of(["", "", "", "", "a", "b"])
    task = SimpleNamespace(source_dictionary=dictionary, target_dictionary=dictionary)
    args = Namespace(arch=arch, embed_dim=6, hidden_dim=8, layers=2, num_keywords=3)
    for side in ("encoder", "decoder"):
        sizes = {"layers": 1, "embed_dim": 8, "ffn_embed_dim": 8, "attention_heads": 2}
        vars(args).update({f"{side}_{name}": size for name, size in sizes.items()})
    torch.manual_seed(3)
    model = models.build_model(args, task).eval()
    for parameter in model.parameters():
        parameter.data += 0.4 * torch.randn_like(parameter)
    return model


def policy(model, dtype=torch.float32):
    from mlcl_plugins.models.rollouts import policy_for

    return policy_for(model, dtype)


def reward(query, words):
    """Depends on the query, on order and on length, so that any mix-up shows."""
    return (
        sum((word == query[0]) / place for place, word in enumerate(words, 1)) / 3 + len(words) / 20
    )


def scorer(queries):
    def score(owners, responses):
        rows = zip(queries[owners].tolist(), responses.tolist(), strict=True)
        return torch.tensor([[reward(query, row[: row.index(EOS)])] for query, row in rows])

    return score


@torch.no_grad()
def expected_reward(model, query, start):
    """Sum over every continuation, with the model's ordinary whole-sequence forward pass."""
    if len(start) >= LONGEST:
        return reward(query, start)
    logits = model(
        torch.tensor([query]), torch.tensor([len(query)]), torch.tensor([[EOS, *start]])
    )[0]
    stop, first, second = logits[0, -1, [EOS, A, B]].softmax(0).tolist()
    onward = [expected_reward(model, query, [*start, word]) for word in (A, B)]
    return stop * reward(query, start) + first * onward[0] + second * onward[1]


@pytest.mark.parametrize("mode", ["token", "prefix"])
@pytest.mark.parametrize("arch", ["rc_ki_lstm", "transformer"])
def test_token_scores_match_exact_enumeration(arch, mode):
    model = random_model(arch)
    with torch.no_grad():
        scores = token_scores(
            policy(model),
            scorer,
            QUERIES,
            RESPONSES,
            rollouts=Rollouts(mode=mode, samples=4000, max_length=LONGEST),
            generator=torch.Generator().manual_seed(0),
        )[..., 0]
    first = expected_reward(model, [A, B, B, EOS], [B])
    second = [
        expected_reward(model, [B, EOS], s) for s in ([A], [A, B] if mode == "prefix" else [B])
    ]
    assert scores[0].tolist() == approx([first, first, 0], abs=0.012)
    assert scores[1].tolist() == approx([*second, sum(second) / 2], abs=0.012)


@pytest.mark.parametrize("arch", ["rc_ki_lstm", "transformer"])
@torch.no_grad()
def test_a_policy_follows_rows_that_swap_queries_at_an_equal_count(arch):
    model, uniform = (
        random_model(arch),
        torch.rand(400, 2, generator=torch.Generator().manual_seed(0)),
    )
    drawn = []
    for queries, rows in ((QUERIES, [1, 1]), (QUERIES[1:, :2], [0, 0])):
        cursor = policy(model)
        cursor.start(queries)
        cursor.advance(torch.full((len(queries),), EOS))
        cursor.keep(torch.tensor(rows))
        cursor.advance(torch.tensor([A, B]))
        drawn.append(cursor.draw(torch.arange(400) // 200, uniform))
    assert torch.equal(*drawn)


def test_the_mean_runs_over_rollouts_only():
    responses = torch.tensor([[A, B, A, EOS], [B, B, A, EOS]])

    def stub(queries):
        return lambda owners, tokens: (10 * queries[owners, :1] + tokens[:, :1]).float()

    rollouts = Rollouts(mode="token", samples=4, max_length=6)
    cursor = policy(random_model("rc_ki_lstm"))
    cursor.max_rows = 12  # one response at a time
    scores = token_scores(
        cursor, stub, QUERIES, responses, rollouts=rollouts, generator=torch.Generator()
    )
    assert scores[:, :3, 0].tolist() == [[44, 45, 44], [55, 55, 54]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_prefix_samples_keep_the_gold_prefix_even_past_the_length_limit(dtype):
    responses = torch.tensor([[A, B, B, A, EOS], [EOS, PAD, PAD, PAD, PAD]])
    rollouts = Rollouts(mode="prefix", samples=3, max_length=2)
    cursor = policy(random_model("rc_ki_lstm"), dtype)
    found = sample(cursor, QUERIES, responses, rollouts=rollouts, generator=torch.Generator())
    assert sorted(found.cells.tolist()) == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
    for tokens, cell in zip(found.tokens.tolist(), found.cells.tolist(), strict=True):
        assert tokens[: cell + 1] == responses[0, : cell + 1].tolist()
        assert tokens.count(EOS) == 1


@pytest.mark.parametrize("shift", [0, 500, -500])
@pytest.mark.parametrize("fused", [True, False])
def test_the_fast_sampler_draws_from_the_softmax(fused, shift):
    random = torch.Generator().manual_seed(1)
    features, weight = (
        torch.randn(2, 3, generator=random),
        torch.randn(150, 3, generator=random) / 2,
    )
    bias = torch.randn(150, generator=random) / 2 + shift
    logits = features @ weight.T + bias
    rows, uniform = torch.arange(100_000) // 50_000, torch.rand(100_000, 2, generator=random)
    sampler = OutputSampler(weight, bias)
    drawn = sampler(features, rows, uniform) if fused else draw_from_logits(logits, rows, uniform)
    allowed = [word for word in range(150) if word not in NEVER_GENERATED]
    for row in range(2):
        counts = drawn[rows == row].bincount(minlength=150)[allowed]
        assert counts.sum() == 50_000
        assert chisquare(counts, 50_000 * logits[row, allowed].double().softmax(0)).pvalue > 0.001


def test_the_sampler_gives_the_same_words_in_slices():
    torch.manual_seed(0)
    weight, bias, features = torch.randn(20_000, 2), torch.randn(20_000), torch.randn(300, 2)
    rows, uniform = torch.randint(300, (500,)).sort().values, torch.rand(500, 2)
    sliced = OutputSampler(weight, bias)(features, rows, uniform)
    whole = draw_from_logits(features @ weight.T + bias, rows, uniform)
    assert (sliced == whole).float().mean() > 0.99  # rounding may move a draw at a boundary


def test_a_word_of_weight_zero_is_never_drawn_at_the_ends_of_the_range():
    weights = torch.zeros(1, 3 * BLOCK)
    weights[0, [BLOCK + 3, BLOCK + 9]] = 1
    uniform = torch.tensor(list(itertools.product([0, 1 - 2**-24], repeat=2)))
    assert set(draw(weights, torch.zeros(4, dtype=torch.long), uniform).tolist()) == {67, 73}


def test_padding_changes_no_calibrator_score():
    torch.manual_seed(0)
    network = RankCalibrator(6, dim=5, filters=3, dropout=0.5).eval()
    together = network(network.encode_queries(QUERIES), torch.arange(2), RESPONSES)
    for row in range(2):
        query, response = (side[row][side[row] != PAD][None] for side in (QUERIES, RESPONSES))
        alone = network(network.encode_queries(query), torch.tensor([0]), response)
        torch.testing.assert_close(alone[0], together[row])


def test_padding_changes_no_generator_score():
    from mlcl_plugins.models.likelihood import log_likelihoods

    model = random_model("rc_ki_lstm")
    together = log_likelihoods(model, QUERIES, RESPONSES)
    logits = model(torch.tensor([[B, EOS]]), None, torch.tensor([[EOS, A, B]]))[0]
    assert together[1] == approx(logits[0].log_softmax(1)[[0, 1, 2], [A, B, EOS]].sum().item())
    assert together[0] == approx(log_likelihoods(model, QUERIES[:1], RESPONSES[:1, :2]).item())


def test_the_encoder_equals_a_packed_bidirectional_lstm():
    encoder = random_model("rc_ki_lstm").encoder.network
    packed = torch.nn.LSTM(6, 8, 2, batch_first=True, bidirectional=True)
    for suffix, layers in (("", encoder.rightward), ("_reverse", encoder.leftward)):
        for depth, layer in enumerate(layers):
            for name, value in layer.named_parameters():
                getattr(packed, f"{name[:-1]}{depth}{suffix}").data = value.data
    inputs = torch.nn.utils.rnn.pack_padded_sequence(encoder.embed(QUERIES), [4, 2], True)
    states = torch.nn.utils.rnn.pad_packed_sequence(packed(inputs)[0], True)[0]
    real = QUERIES != PAD
    torch.testing.assert_close(encoder(QUERIES).keys[real], encoder.keys(states)[real])
