"""The GPU path, on a pretend GPU. Each job gives there what it gives on the CPU."""

import json
from unittest import mock

import numpy as np
import pytest
import torch
from commands import fairseq, mlcl, mlcl_error
from pretend_gpu import pretend_gpu
from toy_dialog import CALIBRATOR, GENERATOR, SIZES, hypotheses, toy_pairs, train, write_table
from toy_pretrained import causal, save_tiny_encoder

from mlcl_plugins.api import Calibrator, InputError, Responder
from mlcl_plugins.dialog.generator.pretrained import network

TASK = ["--task", "contrastive_dialog"]


@pytest.fixture(autouse=True)
def fp32_everywhere(monkeypatch, tmp_path):
    """`auto` would choose bf16 on some CPUs."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))


def on_both(job):
    """The results of `job(device's name)` on the GPU and on the CPU."""
    with pretend_gpu() as gpu:
        result = job("gpu")
    assert gpu.calls > 50
    return result, job("cpu")


def test_the_pretend_gpu_has_the_rules_of_a_real_one():
    with pretend_gpu():
        here, there = torch.ones(2), torch.ones(2, device="cuda")
        assert (there * torch.tensor(2.0))[torch.tensor([1])].device.type == "cuda"
        assert here.cuda().is_cuda and here.is_cpu and there.cpu().numpy().sum() == 2
        for mistake in (
            lambda: here + there,
            lambda: here[there.long()],
            lambda: torch.nn.Linear(2, 2)(there),
            lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
            lambda: there[:1].numpy(),
        ):
            with pytest.raises((RuntimeError, TypeError), match=r"GPU|devices"):
                mistake()


@pytest.mark.parametrize("kind", ["calibrator", "lstm", "pretrained"])
def test_training(toy, adapted, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(network, "_KEPT_STATES", 0)
    rollouts = ["--calibrator-path", toy.calibrator, "--rollouts", 1, "--batch-size", 4]
    rollouts += ["--token-weights", "contrast", "--pair-contrast", 0.5, "--max-valid-steps", 1]
    options = {
        "calibrator": CALIBRATOR,
        "lstm": [*GENERATOR, *SIZES, *rollouts],
        "pretrained": [*causal(adapted.base), *rollouts, "--echo-weight", 1],
    }[kind]

    def trained(device):
        path = train(toy.data, tmp_path / device, *options, "--optimizer", "sgd", updates=1)
        return torch.load(path)["model"]

    torch.testing.assert_close(*on_both(trained), atol=1e-4, rtol=1e-3)


def test_a_pretrained_model_in_bf16_fetches_no_code_and_gets_a_fast_kernel(toy, adapted, tmp_path):
    options = [*causal(adapted.base), "--precision", "auto"]
    kernels = mock.patch("transformers.PreTrainedModel.set_use_kernels")
    with pretend_gpu(bf16=True) as gpu, kernels as set_use_kernels:
        weights = torch.load(train(toy.data, tmp_path, *options, updates=1))["model"]
    assert {call.args[0] for call in set_use_kernels.call_args_list} == {False}
    assert gpu.attention and not any(call.get("enable_gqa") for call in gpu.attention)
    assert {part.dtype for part in weights.values()} == {torch.float32}


def test_cpu_holds_for_the_precision_and_for_a_pretrained_judge(toy, adapted, encoder, tmp_path):
    table, judge = write_table(tmp_path / "pairs.tsv", toy_pairs()[:60]), tmp_path / "judge.pt"
    mlcl("dialog", "calibrate", table, "--encoder", encoder, "--out", judge)
    options = ["--path", adapted.model, "--rerank-path", judge, "--beam", 2, "--precision", "auto"]
    on_cpu = hypotheses(fairseq("generate", toy.data, *TASK, *options))
    with pretend_gpu(bf16=True) as gpu:
        assert hypotheses(fairseq("generate", toy.data, *TASK, *options, "--cpu")) == on_cpu
    assert gpu.calls == 0


@pytest.mark.parametrize("step", ["train_step", "valid_step"])
def test_a_batch_that_does_not_fit_stops_training_with_a_remedy(toy, tmp_path, step):
    full = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    with (
        mock.patch(f"fairseq.tasks.FairseqTask.{step}", side_effect=full),
        pytest.raises(InputError, match=r"out of memory .* Halve --batch-size"),
    ):
        train(toy.data, tmp_path, *GENERATOR, *SIZES)
    assert not list(tmp_path.glob("*.pt"))


def test_other_commands_name_a_remedy_too(toy):
    with mock.patch("torch.nn.Module.to", side_effect=torch.OutOfMemoryError()):
        error = mlcl_error("dialog", "respond", toy.model, input="tea?\n")
    assert "the GPU ran out of memory" in error


@pytest.mark.parametrize("kind", ["lstm", "pretrained", "context", "reverse"])
def test_token_scores(toy, adapted, tmp_path, kind):
    rollouts = ["--subset", 12, "--rollouts", 1]
    command = {
        "lstm": ["weigh", toy.model, toy.calibrator, toy.data, *rollouts],
        "pretrained": ["weigh", adapted.model, toy.calibrator, toy.data, *rollouts],
        "context": ["weigh-context", adapted.base, toy.calibrator, toy.data],
        "reverse": ["weigh-context", adapted.base, adapted.reverse, toy.data],
    }[kind]

    def scores(device):
        mlcl("dialog", *command, "--out", tmp_path / device)
        return np.load(tmp_path / device / ("pairs.npy" if kind == "reverse" else "scores.npy"))

    np.testing.assert_allclose(*on_both(scores), atol=2e-3)


@pytest.mark.parametrize("kind", ["lstm", "pretrained"])
def test_answers_with_both_rerankers(toy, adapted, kind):
    models = toy if kind == "lstm" else adapted
    options = {"mmi_path": models.reverse, "rerank_path": toy.calibrator, "beam": 2}

    def answers(device):
        searched = Responder(models.model, no_repeat_ngram_size=2, **options)
        return searched.respond(["tea?"]) + Responder(models.model, top_p=0.9).respond(["jazz?"])

    there, here = on_both(answers)
    assert there == here


def test_scoring_references_and_perplexity(toy, adapted):
    from mlcl_plugins.workflows.dialog.evaluation.report_parts import perplexity

    def scores(device):
        printed = fairseq("generate", toy.data, *TASK, "--path", adapted.model, "--score-reference")
        each = [beam[0][0] for beam in hypotheses(printed).values()]
        return [*each, perplexity(adapted.model, toy.data, "valid")]

    np.testing.assert_allclose(*on_both(scores), rtol=1e-4)


def test_calibrating_scoring_and_cleaning(toy, adapted, encoder, tmp_path):
    table = write_table(tmp_path / "pairs.tsv", toy_pairs()[:120])
    encoders = ["--encoder", adapted.base, "--encoder", encoder]

    def cleaned(device):
        fitted, kept = tmp_path / f"{device}.pt", tmp_path / f"{device}.tsv"
        features = ["--features", tmp_path / f"{device}.features"]
        mlcl("dialog", "calibrate", table, *encoders, *features, "--out", fitted)
        mlcl("dialog", "clean", table, "--calibrator", fitted, "--keep", 0.5, "--out", kept)
        scored = (Calibrator(path).score(toy_pairs()[:5]) for path in (fitted, toy.calibrator))
        return kept.read_text(), [score.predicted for scores in scored for score in scores]

    (kept, scores), (expected_kept, expected_scores) = on_both(cleaned)
    assert kept == expected_kept
    assert scores == pytest.approx(expected_scores, abs=1e-3)


def test_the_retrieval_teacher(encoder, tmp_path):
    from clir_fixtures import SAMPLE

    documents, log = (SAMPLE / "collection" / f"{name}.jsonl" for name in ("corpus", "queries"))
    queries, lattices = tmp_path / "queries", tmp_path / "lattices"
    mlcl("clir", "gather", documents, "--log", log, "--out", queries)
    sources = ["--dictionary", SAMPLE / "dictionary.tsv", "--query-lang", "de"]
    mlcl("clir", "lattices", queries, *sources, "--out", lattices)

    def labels(device):
        options = ["--candidates", lattices, "--teacher", encoder, "--passages", 1]
        mlcl("clir", "judge", queries, *options, "--out", tmp_path / device / "judged")
        return json.loads((tmp_path / device / "judged" / "labels.json").read_text())

    there, here = on_both(labels)
    # The file rounds weights to four decimals, so the last one may differ.
    weights = {query: pytest.approx(each, abs=2e-4) for query, each in here["weights"].items()}
    assert weights and there == here | {"weights": weights}
