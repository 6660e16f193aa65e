"""Sampling, blocked repeats, reranking and chat, for the LSTM and for a pretrained model."""

import json
import math
from collections import Counter

import pytest
import torch
from commands import mlcl, mlcl_error
from toy_pretrained import as_messages

from mlcl_plugins.api import Calibrator, Responder
from mlcl_plugins.dialog.generator.sampling import nucleus
from mlcl_plugins.workflows.dialog.generation.chat import converse

QUERIES = ["do you like tea?", "what of jazz now?", "so, snow at all?"]


@pytest.fixture(params=["toy", "adapted"])
def models(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("mass", [0.01, 0.55, 0.85, 1])
def test_the_nucleus_is_transformers(mass):
    from transformers import TopPLogitsWarper

    logits = torch.randn(20, 30, generator=torch.Generator().manual_seed(0)) * 2
    assert torch.equal(nucleus(logits, mass), TopPLogitsWarper(mass)(None, logits))


@pytest.mark.parametrize("temperature", [1, 2])
def test_tokens_are_drawn_by_their_tempered_probability(models, temperature):
    """With one token each, a response's count follows the score that the model gives it."""
    responder = Responder(models.model, temperature=temperature, beam=30, max_length=1)
    first = Counter()
    model, task = responder._model, responder._task
    (source,), lengths = task.get_interactive_tokens_and_lengths(QUERIES[:1], task.tokenizer.encode)
    with torch.no_grad():
        logits = model(source[None], torch.tensor(lengths), torch.tensor([[2]]))[0][0, 0]
    logits[1:4] = -math.inf  # padding, an empty response and <unk>
    for samples in responder.nbest(QUERIES[:1] * 30, 30):
        first.update(sample.text for sample in samples)
    expected = Counter()
    for token, share in enumerate((logits / temperature).softmax(0).tolist()):
        expected[task.text_of(torch.tensor([token]))] += 900 * share
    for text, count in expected.most_common(3):
        assert abs(first[text] - count) < 4 * count**0.5


def test_a_tiny_nucleus_is_greedy_and_keeps_the_models_scores(models):
    greedy = Responder(models.model, beam=1).nbest(QUERIES, 1)
    sampled = Responder(models.model, top_p=1e-6, temperature=3).nbest(QUERIES, 1)
    for (ours,), (expected,) in zip(sampled, greedy, strict=True):
        assert (ours.text, ours.forward) == (expected.text, pytest.approx(expected.forward))


def test_the_seed_decides_the_samples_and_the_callers_state_is_kept(models):
    def sampled(*options):
        return mlcl("dialog", "respond", models.model, "--sample", *options, input="tea?\n" * 20)

    state = torch.get_rng_state()
    first = sampled().stdout
    assert first == sampled("--seed", 1).stdout != sampled("--seed", 2).stdout
    assert len(first.splitlines()) == 20 and len(set(first.splitlines())) > 1
    assert torch.equal(state, torch.get_rng_state())


def test_repeats_are_blocked(models):
    def repeats(**options):
        responder = Responder(models.model, temperature=4, max_length=30, **options)
        task, found = responder._task, []
        task.text_of = lambda tokens: found.append(tokens.tolist())
        responder.respond(QUERIES * 20)
        return sum(len(tokens) - len(set(tokens)) for tokens in found)

    assert repeats() > repeats(no_repeat_ngram_size=1) == 0


def test_a_calibrator_reranks_by_its_score_of_the_text(toy, models):
    responder = Responder(models.model, rerank_path=toy.calibrator, rerank_weight=50)
    (candidates,) = responder.nbest(["Do you like TEA?"], 3)
    scores = Calibrator(toy.calibrator).score(("Do you like TEA?", c.text) for c in candidates)
    expected = [
        c.forward / (c.tokens + 1) + 50 * score.predicted
        for c, score in zip(candidates, scores, strict=True)
    ]
    assert [c.score for c in candidates] == pytest.approx(sorted(expected, reverse=True), abs=1e-3)


def test_mmi_reranks_samples(models):
    options = ["--top-p", 0.95, "--mmi-path", models.reverse, "--beam", 6, "--nbest", 6, "--json"]
    found = json.loads(mlcl("dialog", "respond", models.model, *options, input="tea?\n").stdout)
    expected = [r["forward"] + 0.5 * r["backward"] for r in found["responses"]]
    assert len(expected) == 6
    assert [r["score"] for r in found["responses"]] == pytest.approx(sorted(expected, reverse=True))


def test_a_chat_remembers_its_turns_until_reset():
    class Counting:
        def respond(self, queries):
            return [json.dumps([turn.role[0] for turn in turns]) for turns in queries]

    answers = converse(Counting(), ["a", " ", "b", "/reset", "c"], system="Be brief.")
    assert ["".join(json.loads(answer)) for answer in answers] == ["su", "suau", "su"]


def test_chat_answers_as_respond_does_with_the_same_turns(adapted):
    options = ["--history", 2, "--system", "Be brief."]
    printed = mlcl("dialog", "chat", adapted.model, *options, input="tea?\njazz?\n").stdout
    responder, system = (
        Responder(adapted.model, history=2),
        {"role": "system", "content": "Be brief."},
    )
    (first,) = responder.respond([[system, *as_messages(["tea?"])]])
    (second,) = responder.respond([[system, *as_messages(["tea?", first, "jazz?"])]])
    assert printed == f"{first}\n{second}\n"


def test_the_lstm_chats_too(toy):
    printed = mlcl("dialog", "chat", toy.model, input="\n".join(QUERIES)).stdout
    assert printed.splitlines() == Responder(toy.model).respond(QUERIES)


@pytest.mark.parametrize(
    "option, value, message",
    [
        ("--temperature", 0, "above 0"),
        ("--temperature", "nan", "above 0"),
        ("--top-p", 90, "such as 0.9"),
        ("--history", 2, "trained on 0 earlier turns"),
    ],
)
def test_a_bad_value_gets_one_message(toy, option, value, message):
    assert message in mlcl_error("dialog", "respond", toy.model, option, value, input="tea\n")
