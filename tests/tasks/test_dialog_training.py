import json
import logging
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import fairseq, mlcl
from pytest import approx
from toy_dialog import (
    CALIBRATOR,
    GENERATOR,
    SIZES,
    TRAINING,
    TRANSFORMER,
    binarize,
    hypotheses,
    prepared,
    toy_pairs,
    train,
    write_table,
)

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines


def weights(checkpoint):
    return torch.load(checkpoint)["model"]


def logged(caplog, logger):
    return [json.loads(r.getMessage()) for r in caplog.records if r.name == logger][-1]


def criterion_for(toy, **options):
    from mlcl_plugins.criterions import token_calibrated_nll as module
    from mlcl_plugins.models.loading import load_generator

    task, model = load_generator(toy.model, data=str(toy.data))
    task.load_dataset("train")
    config = module.TokenCalibratedNllConfig(sentence_avg=False, train_subset="train", **options)
    return module.TokenCalibratedNll(config, task), model.train(), task


def test_the_calibrator_learns_with_five_percent_rated(tmp_path, caplog):
    rows = [(*pair, "" if n % 20 else 1 + n // 20 % 5) for n, pair in enumerate(toy_pairs())]
    table = write_table(tmp_path / "t", rows, ("query", "response", "quality"))
    data = prepared(table, tmp_path / "data")
    rated = sum(line != "-" for line in (data / "train.quality").read_text().split())
    with caplog.at_level(logging.INFO):
        train(data, tmp_path / "c", *CALIBRATOR, "--log-format", "json", updates=40)
    assert f"train: {rated} pairs have true levels, {240 - rated} weak levels" in caplog.text
    valid = logged(caplog, "valid")
    for scorer in ("ns", "pt", "pair"):
        assert float(valid[f"valid_{scorer}_accuracy"]) > 0.65
        assert float(valid[f"valid_{scorer}_loss"]) > 0


@pytest.mark.parametrize(
    ("options", "factors"),
    [
        ({}, (1, 1, 1)),
        ({"nll_weight": 0.0}, (0, 1, 1)),
        ({"rc_weight": 0.0}, (1, 0, 1)),
        ({"keyword_weight": 0.0}, (1, 1, 0)),
        ({"token_weights": "contrast"}, (0, 1, 1)),
    ],
)
def test_each_term_of_eq12_is_logged_and_can_be_switched_off(toy, options, factors):
    criterion, model, task = criterion_for(toy, calibrator_path=str(toy.calibrator), **options)
    batch = task.dataset("train").collater(list(range(40)))
    loss, size, log = criterion(model, batch)
    terms = [float(log.get(name, 0)) for name in ("nll_loss", "rc_loss", "ki_loss")]
    assert [term != 0 for term in terms[1:]] == [bool(factor) for factor in factors[1:]]
    assert loss.item() == approx(np.dot(terms, factors), rel=1e-5)
    assert size == batch["ntokens"]
    assert model.training
    loss, _, log = criterion(model.eval(), batch)
    assert loss == log["nll_loss"]


def test_autocast_and_an_idle_workers_validation_batch_are_no_obstacle(toy):
    criterion, model, task = criterion_for(toy, calibrator_path=str(toy.calibrator))
    task.load_dataset("valid")
    for split in ("train", "valid"):
        with torch.backends.mkldnn.flags(enabled=False):
            with torch.autocast("cpu", torch.bfloat16):
                loss, _, log = criterion(model, task.dataset(split).collater([0, 1]))
            loss.backward()
        assert (log["rc_loss"] > 0) == (split == "train")


@pytest.mark.parametrize("end_weight", [1, 3])
def test_stored_scores_stay_with_their_tokens(toy, tmp_path, end_weight):
    from mlcl_plugins.dialog.weighting.score_store import writing_scores

    _, _, task = criterion_for(toy)
    pairs = task.pairs("train")
    with writing_scores(tmp_path / "w", pairs, columns=1, method={}) as scores:
        scores[:, 0] = pairs.responses.flat / 100
    criterion, model, _ = criterion_for(
        toy, weights_path=str(tmp_path / "w"), end_weight=end_weight
    )
    batch = task.dataset("train").collater([70, 3, 200, 41])
    torch.manual_seed(0)
    log = criterion(model, batch)[2]
    torch.manual_seed(0)
    nll = torch.nn.functional.cross_entropy(
        model(**batch["net_input"])[0].transpose(1, 2),
        batch["target"],
        ignore_index=1,
        reduction="none",
    )
    nll[batch["target"] == task.target_dictionary.eos()] *= end_weight
    assert log["rc_loss"] == approx((nll * batch["target"] / 100).sum().item(), rel=1e-4)


@pytest.mark.parametrize("source", ["weights_path", "calibrator_path"])
def test_pair_contrast_scales_a_response_by_the_calibrators_own_score(toy, tmp_path, source):
    from mlcl_plugins.api import Calibrator

    mlcl("dialog", "weigh", toy.model, toy.calibrator, toy.data, "--out", tmp_path / "w")
    path = tmp_path / "w" if source == "weights_path" else toy.calibrator
    texts = [read_lines(toy.data / f"train.raw.{side}") for side in ("query", "response")]
    scores = np.array(
        [s.predicted for s in Calibrator(toy.calibrator).score(zip(*texts, strict=True))]
    )

    def token_weights(contrast):
        options = {source: str(path), "token_weights": "contrast", "pair_contrast": contrast}
        criterion, model, task = criterion_for(toy, **options)
        batch = task.dataset("train").collater([70, 3, 200, 41])
        torch.manual_seed(0)
        return criterion._weights(model, batch).numpy(), batch["id"].numpy()

    (with_pairs, rows), (without, _) = token_weights(0.5), token_weights(0.0)
    among = scores if source == "weights_path" else scores[rows]
    z = ((scores[rows] - among.mean()) / among.std()).clip(-2, 2)
    assert with_pairs == approx(without * np.exp(z / 2)[:, None], rel=1e-3)


@pytest.mark.parametrize("weighting", ["paper", "contrast"])
def test_a_calibrator_that_likes_one_word_makes_it_more_likely(toy, weighting):
    def chance_of_well(rc_weight):
        criterion, model, task = criterion_for(
            toy, calibrator_path=str(toy.calibrator), token_weights=weighting, rollouts=1
        )
        criterion.cfg.rc_weight, criterion._nll_weight = (
            rc_weight,
            criterion._nll_weight or 1 - rc_weight,
        )
        well = task.target_dictionary.index("well")
        criterion._engine.scorer = LikesOneWord(well)
        batch = task.dataset("train").collater(list(range(100)))
        optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
        torch.manual_seed(0)
        for _ in range(12):
            optimizer.zero_grad()
            criterion(model, batch)[0].backward()
            optimizer.step()
        return model.eval()(**batch["net_input"])[0][:, 0].softmax(1)[:, well].mean().item()

    assert chance_of_well(1) > 1.25 * chance_of_well(0)


class LikesOneWord:
    def __init__(self, word):
        self.word = word

    def to(self, *unused):
        return self

    def __call__(self, queries):
        return lambda owners, responses: (responses == self.word).any(1, keepdim=True).float()


def test_the_calibrator_stays_frozen(toy):
    criterion, model, task = criterion_for(
        toy, calibrator_path=str(toy.calibrator), rollout_precision="fp32"
    )
    network = criterion._engine.scorer.network
    criterion.train()(model, task.dataset("train").collater([0, 1, 2]))[0].backward()
    assert not list(criterion.parameters())
    assert not network.training
    assert all(parameter.grad is None for parameter in network.parameters())
    saved = {
        key.removeprefix("calibrator."): value for key, value in weights(toy.calibrator).items()
    }
    torch.testing.assert_close(dict(network.state_dict()), saved, atol=0, rtol=0)


@pytest.mark.parametrize("kind", ["calibrator", "rollouts"])
def test_resuming_gives_the_parameters_of_an_unbroken_run(toy, tmp_path, kind):
    options = [
        *GENERATOR,
        *SIZES,
        "--calibrator-path",
        toy.calibrator,
        "--finetune-from-model",
        toy.model,
    ]
    options = CALIBRATOR if kind == "calibrator" else options
    straight = train(toy.data, tmp_path / "a", *options, updates=10)
    train(toy.data, tmp_path / "b", *options, updates=2)
    resumed = train(toy.data, tmp_path / "b", *options, updates=10)
    torch.testing.assert_close(weights(resumed), weights(straight), atol=0, rtol=0)


def test_rollout_training_starts_from_a_cross_entropy_checkpoint(toy, tmp_path):
    warm = train(toy.data, tmp_path / "a", "--task", "contrastive_dialog", *SIZES)
    options = [
        "--calibrator-path",
        toy.calibrator,
        "--rollout",
        "prefix",
        "--finetune-from-model",
        warm,
    ]
    tuned = train(toy.data, tmp_path / "b", *GENERATOR, *SIZES, *options, "--lr", 1e-9, updates=1)
    torch.testing.assert_close(weights(tuned), weights(warm))
    assert torch.load(tuned)["optimizer_history"][-1]["num_updates"] == 1

    restored = [*GENERATOR, *SIZES, *options[:-2], "--restore-file", warm, "--lr", 1e-9]
    with pytest.raises(InputError, match="--finetune-from-model"):
        train(toy.data, tmp_path / "c", *restored)
    reset = train(toy.data, tmp_path / "c", *restored, "--reset-optimizer", updates=1)
    torch.testing.assert_close(weights(reset), weights(warm))


@pytest.mark.parametrize("kind", ["calibrator", "generator"])
def test_two_workers_give_the_update_of_one_with_twice_the_batch(toy, tmp_path, kind):
    options = [*CALIBRATOR]
    if kind == "generator":
        mlcl("dialog", "weigh", toy.model, toy.calibrator, toy.data, "--out", tmp_path / "w")
        options = [
            *GENERATOR,
            *SIZES,
            "--weights-path",
            tmp_path / "w",
            "--token-weights",
            "contrast",
        ]
    start = toy.model if kind == "generator" else toy.calibrator  # workers must pass it on
    options += ["--finetune-from-model", start, "--dropout", 0, "--optimizer", "sgd", "--lr", 0.5]
    single = train(toy.data, tmp_path / "one", *options, "--batch-size", 240, updates=1)
    command = [
        *(Path(sys.executable).with_name("torchrun"), "--standalone", "--local-addr", "127.0.0.1"),
        *("--nproc-per-node", 2, Path(sys.executable).with_name("fairseq-train"), toy.data),
        *("--user-dir", "mlcl_plugins", "--cpu", "--distributed-backend", "gloo"),
        *("--ddp-backend", "legacy_ddp", "--distributed-world-size", 2, "--num-workers", 0),
        *(
            *TRAINING,
            *options,
            "--batch-size",
            120,
            "--max-update",
            1,
            "--save-dir",
            tmp_path / "two",
        ),
    ]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "training on 2 devices" in done.stdout
    torch.testing.assert_close(weights(tmp_path / "two" / "checkpoint_last.pt"), weights(single))


@pytest.mark.parametrize("sizes", [SIZES, TRANSFORMER], ids=["lstm", "transformer"])
def test_a_plain_folder_with_two_dictionaries_runs_every_command(toy, tmp_path, sizes):
    data = tmp_path / "data"
    data.mkdir()
    for split in ("train", "valid", "test"):
        shutil.copy(toy.data / f"{split}.query", data / f"{split}.in")
        shutil.copy(toy.data / f"{split}.response", data / f"{split}.out")
    binarize(data, "in", "out")
    calibrator = train(data, tmp_path / "c", *CALIBRATOR)
    model = train(data, tmp_path / "m", *GENERATOR, *sizes, "--calibrator-path", calibrator)
    reverse = train(data, tmp_path / "r", "--task", "contrastive_dialog", *sizes, "--reverse")
    assert bool(torch.load(model)["task_state"]["keywords"]) == (sizes is SIZES)
    mlcl("dialog", "weigh", model, calibrator, data, "--out", tmp_path / "w", "--subset", 30)
    train(data, tmp_path / "m2", *GENERATOR, *sizes, "--weights-path", tmp_path / "w")
    mlcl("dialog", "tune-mmi", model, reverse, data, "--out", tmp_path / "r2.pt", "--beam", 3)

    generate = ["generate", data, "--task", "contrastive_dialog", "--beam", 3]
    printed = fairseq(*generate, "--path", model, "--mmi-path", tmp_path / "r2.pt")
    options = ["--mmi-path", tmp_path / "r2.pt", "--beam", 3, "--input", data / "test.in"]
    responses = mlcl("dialog", "respond", model, *options).stdout.splitlines()
    assert [found[0][1] for found in hypotheses(printed).values()] == responses
    with pytest.raises(InputError, match="Add --reverse"):
        fairseq(*generate, "--path", reverse)


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        ("quality", lambda lines: lines[1:], "has 240, .*train.quality has 239"),
        ("keywords", lambda lines: [*lines, "tea"], "has 240, .*train.keywords has 241"),
        *(
            ("quality", lambda lines, label=label: ["1", label, *lines[2:]], "train.quality:2: ")
            for label in ("", "nan", "good", "3")
        ),
    ],
)
def test_a_bad_side_file_is_refused_before_training(toy, tmp_path, suffix, change, message):
    data = shutil.copytree(toy.data, tmp_path / "data")
    path = data / f"train.{suffix}"
    path.write_text("\n".join(change(path.read_text().splitlines())) + "\n")
    with pytest.raises(InputError, match=message):
        train(data, tmp_path / "c", *(CALIBRATOR if suffix == "quality" else GENERATOR + SIZES))


def test_the_paper_size_is_the_default_of_rc_ki_lstm(toy, tmp_path):
    options = ["--arch", "rc_ki_lstm", "--calibrator-path", toy.calibrator, "--batch-size", 2]
    checkpoint = train(
        toy.data, tmp_path, *GENERATOR, *options, "--no-save-optimizer-state", updates=1
    )
    found = weights(checkpoint)
    assert found["decoder.network.lstm.weight_ih_l0"].shape == (4 * 500, 300)
    assert found["encoder.network.leftward.1.weight_ih_l0"].shape == (4 * 500, 2 * 500)
    assert found["decoder.network.memory.vectors"].shape == (1000, 30)
    assert all(math.isfinite(value.sum()) for value in found.values())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_criterion_follows_the_models_precision(toy, dtype):
    criterion, model, task = criterion_for(toy, calibrator_path=str(toy.calibrator))
    batch = task.dataset("train").collater(list(range(8)))
    full = criterion(model.eval(), batch)[0].item()
    with torch.backends.mkldnn.flags(enabled=False):
        assert criterion(model.to(dtype), batch)[0].item() == approx(full, rel=0.05)
        criterion(model.train(), batch)[0].backward()
    assert (torch.device("cpu"), dtype) in criterion._engine.scorer._copies
    assert all(p.grad.dtype == dtype and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize(("folder", "file"), [(0o700, 0o600), (0o750, 0o640), (0o755, 0o644)])
def test_checkpoints_are_as_private_as_the_data(toy, tmp_path, folder, file):
    data = shutil.copytree(toy.data, tmp_path / "data")
    data.chmod(folder)
    train(data, tmp_path / "m", *GENERATOR, *SIZES, updates=1)
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "m").iterdir()} == {file}
