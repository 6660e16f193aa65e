"""From rollouts to the loss of a pretrained model's tokens, and out to other trainers."""

import functools
import itertools
import json
from argparse import Namespace
from collections import Counter

import numpy as np
import pytest
import torch
from commands import blocks, mlcl, mlcl_error
from toy_dialog import GENERATOR, SIZES, train, weighed
from toy_pretrained import Reference, causal, log_of, order

from mlcl_plugins.api import InputError, Responder, fine_tune
from mlcl_plugins.criterions.token_calibrated_nll import (
    TokenCalibratedNll,
    TokenCalibratedNllConfig,
)
from mlcl_plugins.dialog.data.batches import on_device
from mlcl_plugins.dialog.data.exact import exact_pairs
from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.data.turns import alternating
from mlcl_plugins.dialog.weighting import chat_rollouts
from mlcl_plugins.dialog.weighting.rollout import Rollouts
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.workflows.dialog.weighting.best_answers import write_best_answers

CONTRAST = {"token_weights": "contrast", "contrast_temperature": 1.5, "pair_contrast": 0.5}
ROWS = [0, 1, 2, 3, 50]


@pytest.fixture(scope="module")
def scores(toy, tmp_path_factory):
    """From the LSTM's rollouts."""
    folder = tmp_path_factory.mktemp("scores") / "weights"
    weighed(toy, folder, "--rollouts", 1)
    return folder


@pytest.fixture(scope="module")
def untuned(toy, adapted):
    return load_generator(adapted.model, data=str(toy.data), untuned=True)


def loss_of(loaded, **options):
    task, model = loaded
    task.load_dataset("train")
    config = TokenCalibratedNllConfig(sentence_avg=True, train_subset="train", **options)
    batch = task.dataset("train").collater(ROWS)
    return TokenCalibratedNll(config, task)(model.train(), batch)[0]


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_echo_loss_is_that_of_transformers_probabilities(adapted, untuned, smoothing):
    reference, expected = Reference(adapted.base), 0.0
    encode = functools.partial(reference.tokenizer.encode, add_special_tokens=False)

    def form(token):
        return reference.tokenizer.decode([token]).strip().lower()

    for pair in (untuned.task.chat.texts("train")[row] for row in ROWS):
        prompt, query, answer = reference.prompt([pair.query]), *map(encode, pair.texts[:2])
        chances = reference.model(torch.tensor([prompt + answer])).logits[0].softmax(1)
        said, given = (["start", *map(form, tokens), "end"] for tokens in (query, answer))
        for step, place in itertools.product(range(len(answer) + 1), range(len(query))):
            before, word = said[place : place + 2]
            if given[step] == before and given[step + 1] != word and (before + word).isalnum():
                is_bigram = bool(before and word)
                expected -= is_bigram * (-chances[len(prompt) - 1 + step, query[place]]).log1p()
    without, found = (loss_of(untuned, echo_weight=w, label_smoothing=smoothing) for w in (0, 100))
    assert expected > 0 and (found - without).item() == pytest.approx(100 * expected.item(), 1e-3)


def exported(scores, data, out, **options):
    flags = [word for k, v in options.items() for word in (f"--{k.replace('_', '-')}", v)]
    mlcl("dialog", "export-weights", scores, data, "--out", out, *flags)
    return [json.loads(line) for line in read_lines(out)]


def weighted_loss(reference, record):
    """A character at a time, with transformers alone."""
    query, response = (message["content"] for message in record["messages"])
    by_character = [w for start, end, w in record["weights"] for _ in range(start, end)]
    assert len(by_character) == len(response)
    spans = reference.tokenizer(response, return_offsets_mapping=True)["offset_mapping"]
    weights = [np.mean(by_character[start:end]) for start, end in spans] + [record["end_weight"]]
    return -(torch.tensor(weights) * reference.log_probs([query], response)).sum().item()


@pytest.mark.parametrize("kind", ["contrast", "paper", "shuffled", "rarity", "filtered"])
def test_training_weighs_tokens_as_the_export_says(toy, adapted, untuned, scores, tmp_path, kind):
    options = {"token_weights": "paper"} if kind == "paper" else CONTRAST
    if kind not in ("contrast", "paper"):
        mlcl("dialog", "reweigh", kind, toy.data, "--scores", scores, "--out", tmp_path / kind)
        scores = tmp_path / kind
    records = exported(scores, toy.data, tmp_path / "out.jsonl", **options)
    reference = Reference(adapted.base)
    expected = sum(weighted_loss(reference, records[row]) for row in ROWS)
    loss = loss_of(untuned, weights_path=str(scores), **options).item()
    assert loss == pytest.approx(expected, rel=1e-4)
    if kind == "filtered":
        assert np.mean([record["end_weight"] for record in records]) == pytest.approx(0.8, abs=0.01)
    else:
        assert loss != pytest.approx(loss_of(untuned).item(), rel=1e-3)


def test_the_end_weight_scales_the_loss_of_the_end_alone(toy, adapted, untuned, scores, tmp_path):
    records, reference = (
        exported(scores, toy.data, tmp_path / "out", **CONTRAST),
        Reference(adapted.base),
    )
    tripled = [records[row] | {"end_weight": 3 * records[row]["end_weight"]} for row in ROWS]
    loss = loss_of(untuned, weights_path=str(scores), end_weight=3, **CONTRAST).item()
    assert loss == pytest.approx(sum(weighted_loss(reference, record) for record in tripled), 1e-4)
    with pytest.raises(InputError, match="--end-weight is 0"):
        loss_of(untuned, end_weight=0)


def test_an_exported_span_is_a_word_with_its_own_score(toy, scores, tmp_path):
    records = exported(scores, toy.data, tmp_path / "out.jsonl", token_weights="paper")
    words = [r["messages"][-1]["content"][a:b].strip() for r in records for a, b, _ in r["weights"]]
    assert words == (toy.data / "train.response").read_text().split()
    weights = [w for r in records for w in (*(span[2] for span in r["weights"]), r["end_weight"])]
    np.testing.assert_allclose(weights, 1 + np.load(scores / "scores.npy").mean(1), atol=1e-5)


@pytest.fixture(scope="module")
def run(adapted, tmp_path_factory):
    """The recipe on conversations with tools, with a loss of the user's own."""
    root = tmp_path_factory.mktemp("tools")
    log = log_of(root, (order(number, words=3) for number in range(10)))
    (root / "check.py").write_text("def score(chats):\n    return [len(str(c)) % 7 for c in chats]")
    checkpoint = fine_tune(
        log,
        root / "run",
        pretrained=adapted.base,
        teacher=f"{root}/check.py:score",
        judge=lambda chats: [any("tool_calls" in turn for turn in chat[:-1]) for chat in chats],
        samples=0,
        precision="fp32",
        train_options=["--contrast-temperature", 2, "--end-weight", 3, "--nll-weight", 0.25],
    )
    assert Responder(checkpoint).respond(["tea?"]) and (root / "run/report.html").exists()
    return root / "run"


def test_the_reports_judge_reads_the_calls_before_an_answer(run):
    lines = (run / "data/test.exact.jsonl").read_text().splitlines()
    share = np.mean(["tool_calls" in json.dumps(json.loads(line)["prompt"]) for line in lines])
    scores = json.loads((run / "metrics.json").read_text())["scores"]
    assert 0 < share < 1 and list(scores) == ["untuned", "plain", "model", "references"]
    assert [score["mean"] for score in scores.values()] == pytest.approx([share] * 4)


def test_a_sample_replaces_no_call(run, tmp_path):
    def prefers_samples(chats):
        return [chat[-1] not in logged for chat in chats]

    pairs, out = list(exact_pairs(run / "data", "train")), tmp_path / "train.exact.jsonl"
    logged = [pair.answer.message() for pair in pairs]
    options = {"scores": tmp_path / "w", "samples": 32, "precision": "fp32", "seed": 1}
    model = run / "plain/checkpoint_best.pt"
    write_best_answers(model, prefers_samples, run / "data", out=out, **options)
    replaced = [
        old for old, new in zip(pairs, exact_pairs(tmp_path, "train"), strict=True) if old != new
    ]
    assert replaced and any(p.extras for p in pairs) and not any(p.extras for p in replaced)


def test_trl_trains_with_the_loss_that_the_recipe_trained_with(run, adapted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = exported(run / "weights", run / "data", tmp_path / "weighted.jsonl", format="tokens")
    assert len(records) == 8  # one for each conversation

    checkpoint = run / "model/checkpoint_best.pt"
    task, model = load_generator(checkpoint, data=str(run / "data"), untuned=True)
    options = read_checkpoint(checkpoint, task=task.name)["cfg"]["criterion"] | {"echo_weight": 0}
    task.load_dataset("train")
    batch = task.dataset("train").collater(list(range(8)))
    model.requires_grad_(True)
    ours = (
        TokenCalibratedNll(Namespace(**options), task)(model.train(), batch)[0] / batch["ntokens"]
    )
    (gradient,) = torch.autograd.grad(ours, model.network.lm.lm_head.weight)

    (code,) = [text for text in blocks("docs/guides/pretrained.md", "python") if "trl" in text]
    code = code.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(adapted.base))
    one_step = (
        "max_steps=1, per_device_train_batch_size=4, gradient_accumulation_steps=2, optim='sgd', "
        "learning_rate=1, max_grad_norm=0, use_cpu=True, bf16=False, max_length=None"
    )
    names = {}
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    exec(code.replace("max_length=None", one_step), names)
    trainer = names["trainer"]
    assert trainer.state.log_history[-1]["train_loss"] == pytest.approx(ours.item(), rel=1e-4)
    step = model.network.lm.lm_head.weight - trainer.model.lm_head.weight
    torch.testing.assert_close(step, gradient, atol=1e-5, rtol=1e-3)

    with pytest.raises(InputError, match="max_length=None"):  # which cuts all but the weights
        exec(code.replace("max_length=None", one_step.replace("None", "220")), {})


def test_ms_swift_gets_the_answer_as_messages_with_the_weights_of_its_spans(run, tmp_path):
    spans, swift = (
        exported(run / "weights", run / "data", tmp_path / name, format=name)
        for name in ("spans", "ms-swift")
    )
    for by_span, record in zip(spans, swift, strict=True):
        answer = by_span["messages"][-1]
        expected = [(answer["content"][a:b], weight) for a, b, weight in by_span["weights"]]
        for call in answer.get("tool_calls", ()):
            expected.append((json.dumps(call["function"]), by_span["other_weight"]))
        before, learned = record["messages"][: -len(expected)], record["messages"][-len(expected) :]
        assert [(message["content"], message["loss_scale"]) for message in learned] == expected
        assert len(before) == len(by_span["messages"]) - 1
        assert all(m["loss"] is False for m in before if m["role"] in ("assistant", "tool_call"))
        assert json.loads(record["tools"]) == by_span["tools"]


def test_tokens_need_a_pretrained_model(toy, scores, tmp_path):
    command = ("dialog", "export-weights", scores, toy.data, "--out", tmp_path / "out")
    assert "as --model" in mlcl_error(*command, "--format", "tokens")
    assert "--weights-path" in mlcl_error(*command, "--model", toy.model)
    assert not (tmp_path / "out").exists()


def test_dft_scales_each_gradient_by_its_tokens_probability(untuned):
    task, model = untuned
    weights = [part for part in model.parameters() if part.requires_grad]
    ours = torch.autograd.grad(loss_of(untuned, token_weights="dft"), weights)
    contexts, answers = on_device(task.model_pairs("train"), np.array(ROWS), "cpu")
    probabilities = (-model.network.nll(contexts, answers)[answers != PAD]).exp()
    # p times the gradient of -log p is the gradient of -p.
    expected = torch.autograd.grad(-probabilities.sum(), weights)
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-3)


@torch.no_grad()
def test_samples_follow_the_models_distribution(toy, adapted):
    network = load_generator(adapted.model).model.network
    codec, random = network.codec, torch.Generator().manual_seed(0)
    contexts = torch.tensor([codec.context_ids(alternating(["what of tea?"]))])
    start = torch.tensor([codec.ids("i")[:-1]])
    rollouts = Rollouts(mode="token", samples=1500, max_length=start.size(1) + 2)
    samples = chat_rollouts.sample_after(network, contexts, start, rollouts, random)
    assert (samples != PAD).sum(1).max() == rollouts.max_length
    whole = (tuple(row[: rollouts.max_length]) for row in samples.tolist())
    for tokens, count in Counter(row for row in whole if PAD not in row).most_common(3):
        nll = network.nll(contexts, torch.tensor([tokens]))[0, start.size(1) :]
        expected = rollouts.samples * (-nll.sum()).exp().item()
        assert abs(count - expected) < 4 * expected**0.5


@pytest.mark.parametrize("mode", ["token", "prefix"])
def test_each_word_is_scored_by_samples_that_start_there(toy, adapted, mode, monkeypatch):
    monkeypatch.setattr(chat_rollouts, "_SAMPLES", 10)
    task, model = load_generator(adapted.model, data=str(toy.data))
    rows = np.array(ROWS)
    queries, responses = on_device(task.pairs("train"), rows, "cpu")
    seen = []

    def words_seen(text):
        seen.append(text)
        return task.chat.words.encode(text)

    found = chat_rollouts.word_scores(
        model.network,
        lambda queries: lambda owners, samples: owners[:, None] + 1.0,
        task.texts_to_roll_out("train", rows),
        queries,
        responses,
        words=Namespace(split=task.chat.words.split, encode=words_seen),
        rollouts=Rollouts(mode=mode, samples=2, max_length=14),
        generator=torch.Generator().manual_seed(0),
    )
    assert torch.equal(found[..., 0], (responses != PAD) * torch.arange(1.0, 6)[:, None])
    lines = [read_lines(toy.data / "train.response")[row].split() for row in ROWS]
    starts = [
        word if mode == "token" else "".join(line[: place + 1])
        for line in lines
        for place, word in enumerate(line)
    ]
    for start, sample in zip(np.repeat(starts, 2), seen, strict=True):
        assert sample.replace(" ", "").startswith(start)


def test_a_pretrained_model_rolls_out_for_weigh_explain_and_training(toy, adapted, tmp_path):
    models = (adapted.model, toy.calibrator)
    mlcl("dialog", "weigh", *models, toy.data, "--out", tmp_path / "w", "--subset", 10)
    stored = np.load(tmp_path / "w/scores.npy")
    assert 0 <= stored.min() < stored.max() <= 1
    loss = [*causal(adapted.base), "--token-weights", "contrast", "--pair-contrast", 0.5]
    train(toy.data, tmp_path / "stored", *loss, "--weights-path", tmp_path / "w")
    fresh = ["--calibrator-path", toy.calibrator, "--batch-size", 2, "--rollouts", 1]
    train(toy.data, tmp_path / "fresh", *loss, *fresh)
    mlcl("dialog", "explain", *models, toy.table, "--out", tmp_path / "heat.html", "--limit", 2)
    assert "great" in (tmp_path / "heat.html").read_text()


def test_what_only_a_pretrained_model_can_do_is_refused_for_the_lstm(toy, tmp_path):
    assert "hf_causal_lm" in mlcl_error("dialog", "export", toy.model, "--out", tmp_path / "out")
    assert "--untuned" in mlcl_error("dialog", "respond", toy.model, "--untuned", input="tea\n")
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="--echo-weight is for --arch hf_causal_lm"):
        train(toy.data, tmp_path / "model", *GENERATOR, *SIZES, "--echo-weight", 1)
