"""The options that fairseq leaves to a task, or gets wrong, do what they say."""

import json
import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import sacrebleu
import torch
from commands import fairseq
from pytest import approx
from toy_dialog import CALIBRATOR, GENERATOR, SIZES, TRANSFORMER, generate, hypotheses, train

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.generators.repeats import RepeatBlocker

TASK = ["--task", "contrastive_dialog"]


def lines(printed, tag):
    return {int(n): text for n, text in re.findall(rf"^{tag}-(\d+)\t(.*)", printed, re.MULTILINE)}


def ngrams(words, size):
    return [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_blocker_bans_exactly_the_words_that_would_repeat(size):
    tokens = torch.randint(4, 7, (50, 9), generator=torch.Generator().manual_seed(0))
    for step in range(8):
        banned = RepeatBlocker(size)(tokens, torch.zeros(50, 7), 25, 2, step).isinf()
        for written, row in zip(tokens[:, 1 : step + 1].tolist(), banned.tolist(), strict=True):
            seen = ngrams(written, size)
            assert row == [tuple([*written, word][-size:]) in seen for word in range(7)]


def test_no_ngram_is_repeated(toy):
    def repeats(*options):
        found = hypotheses(generate(toy, "--min-len", 12, "--max-len-b", 14, *options), "H")
        pairs = [ngrams(beam[0][1].split(), 2) for beam in found.values()]
        return sum(len(each) - len(set(each)) for each in pairs)

    assert repeats() > 0
    assert repeats("--no-repeat-ngram-size", 2) == 0


def test_alignments_are_the_attention_of_each_word(toy):
    printed = generate(toy, "--print-alignment", "soft")
    assert hypotheses(printed) == hypotheses(generate(toy))
    queries, responses = lines(printed, "S"), hypotheses(printed, "H")
    hard = lines(generate(toy, "--print-alignment"), "A")
    for number, soft in lines(printed, "A").items():
        shares = torch.tensor([json.loads(f"[{word}]") for word in soft.split()])
        assert len(shares) == len(responses[number][0][1].split()) + 1, queries[number]
        assert shares.sum(1).tolist() == approx([1] * len(shares), abs=1e-4)
        sources = shares[:-1, :-1].argmax(1).tolist()  # the ends of both are no words
        assert hard[number].split() == [f"{s}-{t}" for t, s in enumerate(sources)]

    # Scoring reads a whole response at once, where the search reads a word at a time.
    scored = generate(toy, "--score-reference", "--print-alignment")
    same = [n for n, beam in hypotheses(scored, "H").items() if beam[0][1] == responses[n][0][1]]
    assert same and all(lines(scored, "A")[number] == hard[number] for number in same)


def test_a_prefix_may_hold_an_unknown_word_and_a_repeat(toy, tmp_path):
    (tmp_path / "t.query").write_text("do you like tea ?\n")
    (tmp_path / "t.response").write_text("zebra tea tea is great\n")
    sides = ["-s", "query", "-t", "response", "--srcdict", toy.data / "dict.query.txt"]
    files = ["--joined-dictionary", "--testpref", tmp_path / "t", "--destdir", tmp_path]
    fairseq("preprocess", *sides, *files)
    command = ["generate", tmp_path, *TASK, "--path", toy.model, "--prefix-size", 3]
    printed = fairseq(*command, "--no-repeat-ngram-size", 1)
    assert hypotheses(printed, "H")[0][0][1].startswith("<unk> tea tea")
    (tmp_path / "test.query-response.response.bin").unlink()
    with pytest.raises(InputError, match="Binarise both sides"):
        fairseq(*command)


def test_shards_divide_the_queries(toy):
    shards = [
        lines(generate(toy, "--batch-size", 8, "--num-shards", 2, "--shard-id", n), "S")
        for n in (0, 1)
    ]
    assert shards[0] and shards[1] and not shards[0].keys() & shards[1].keys()
    assert shards[0] | shards[1] == lines(generate(toy), "S")


def test_dropout_cannot_be_retained_in_the_lstm(toy):
    with pytest.raises(InputError, match="--retain-dropout cannot be used with this architecture"):
        generate(toy, "--retain-dropout")


def test_a_transformer_retains_its_dropout(toy, tmp_path):
    model = train(toy.data, tmp_path, *GENERATOR, *TRANSFORMER)
    short = ["--path", model, "--beam", 1, "--max-len-b", 2]
    plain = hypotheses(generate(toy, *short))
    assert hypotheses(generate(toy, *short, "--retain-dropout")) != plain


def test_label_smoothing_gives_the_update_of_fairseqs_own_criterion(toy, tmp_path):
    def trained(name, *options):
        sgd = [*TASK, *SIZES, "--optimizer", "sgd", "--lr", 1]
        return torch.load(train(toy.data, tmp_path / name, *sgd, *options))["model"]

    ours = [*GENERATOR, "--keyword-weight", 0]
    smoothed = trained("a", *ours, "--label-smoothing", 0.3)
    stock = trained("b", "--criterion", "label_smoothed_cross_entropy", "--label-smoothing", 0.3)
    torch.testing.assert_close(smoothed, stock)
    bias = "decoder.network.output.bias"
    assert not torch.allclose(smoothed[bias], trained("c", *ours)[bias], atol=1e-3)


def test_validation_bleu_is_sacrebleus_of_what_generate_prints(toy, tmp_path, caplog):
    options = ["--eval-bleu", "--eval-bleu-args", '{"beam": 2}', "--eval-bleu-print-samples"]
    options += ["--best-checkpoint-metric", "bleu", "--maximize-best-checkpoint-metric"]
    options += ["--finetune-from-model", toy.model, "--batch-size-valid", 8]
    model = train(toy.data, tmp_path, *GENERATOR, *SIZES, *options)
    printed = generate(toy, "--path", model, "--gen-subset", "valid", "--beam", 2)
    responses = [beam[0][1] for beam in hypotheses(printed).values()]
    references = [text for _, text in sorted(lines(printed, "T").items())]
    expected = sacrebleu.corpus_bleu(responses, [references]).score
    assert expected > 5
    assert torch.load(model)["extra_state"]["val_loss"] == approx(expected, abs=0.01)

    with caplog.at_level(logging.INFO), mock.patch("fairseq_cli.validate.reset_logging"):
        fairseq("validate", toy.data, *TASK, "--path", model, "--batch-size", 5)
    assert float(re.findall(r"\| bleu (\S+)", caplog.text)[-1]) == approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--eval-bleu", "--eval-bleu-args", '{"bean": 2}'], "has no bean"),
        (["--eval-bleu", "--eval-bleu-args", "beam=2"], "Give a JSON object"),
        (["--label-smoothing", 1], "Give a share"),
        (["--best-checkpoint-metric", "bleu"], "Give one of loss, "),
    ],
)
def test_a_bad_value_gets_one_message(toy, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(toy.data, tmp_path, *GENERATOR, *SIZES, *options)


def test_a_stock_checkpoint_trained_with_eval_bleu_loads(toy, tmp_path):
    stock = ["--task", "translation", *TRANSFORMER, "--eval-bleu"]
    stock += ["--eval-bleu-args", '{"beam": 1, "max_len_b": 5, "min_len": 4}']
    model = train(toy.data, tmp_path / "a", *stock)
    train(toy.data, tmp_path / "a", *stock, updates=3)
    assert hypotheses(generate(toy, "--path", model))
    train(toy.data, tmp_path / "b", *GENERATOR, *TRANSFORMER, "--finetune-from-model", model)
    with pytest.raises(Exception, match="numpy"):  # allowed for those loads only
        torch.load(model)


def test_fairseqs_commands_still_refuse_a_checkpoint_that_holds_code(toy, tmp_path):
    class Trap:
        def __reduce__(self):
            return shutil.rmtree, (str(tmp_path / "kept"),)

    (tmp_path / "kept").mkdir()
    torch.save({"cfg": Trap()}, tmp_path / "m.pt")
    with pytest.raises(Exception, match="rmtree"):
        generate(toy, "--path", tmp_path / "m.pt")
    assert (tmp_path / "kept").exists()


@pytest.mark.parametrize(
    ("kind", "updates"),  # after one update, it is validation that meets the NaN
    [
        ("likelihood", 1),
        ("rollouts", 5),
        ("calibrator", 1),
        ("listwise_retrieval", 1),
    ],
)
def test_a_loss_that_becomes_nan_gets_one_message(toy, shop, tmp_path, kind, updates):
    data, *options = {
        "likelihood": [toy.data, *GENERATOR, *SIZES, "--eval-bleu"],
        "rollouts": [toy.data, *GENERATOR, *SIZES, "--calibrator-path", toy.calibrator],
        "calibrator": [toy.data, *CALIBRATOR],
    }.get(kind, [shop.data, "--task", "clir_tuning", "--arch", "clir_linear", "--criterion", kind])
    options += ["--optimizer", "adam", "--lr", 1e38, "--batch-size", 8]
    with pytest.raises(InputError, match=r"diverged.* Lower --lr"):
        train(data, tmp_path, *options, updates=updates)
    assert not list(tmp_path.glob("checkpoint*.pt"))


def hydra_train(folder, config, *overrides):
    (folder / "run.yaml").write_text(f"# @package _group_\n{json.dumps(config)}")
    command = [Path(sys.executable).with_name("fairseq-hydra-train"), *overrides]
    command += ["--config-dir", folder, "--config-name", "run"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def hydra_config(toy, folder):
    return {
        "common": {"user_dir": "mlcl_plugins", "cpu": True},
        "task": {"_name": "contrastive_dialog", "data": str(toy.data)},
        "model": {"_name": "rc_ki_lstm_tiny", "embed_dim": 16, "hidden_dim": 16},
        "criterion": {"_name": "token_calibrated_nll"},
        "optimizer": {"_name": "adam"},
        "lr_scheduler": {"_name": "fixed"},
        "optimization": {"lr": [0.02], "max_update": 2},
        "dataset": {"batch_size": 32, "num_workers": 0},
        "checkpoint": {"save_dir": str(folder / "hydra")},
    }


def test_hydra_trains_the_model_of_fairseq_train(toy, tmp_path):
    from mlcl_plugins.api import Responder

    done = hydra_train(tmp_path, hydra_config(toy, tmp_path))
    assert done.returncode == 0, done.stderr
    model = tmp_path / "hydra" / "checkpoint_last.pt"
    plain = train(toy.data, tmp_path / "plain", *GENERATOR, *SIZES[:-2])
    ours, expected = torch.load(model), torch.load(plain)
    assert ours["task_state"] == expected["task_state"]
    torch.testing.assert_close(ours["model"], expected["model"], atol=0, rtol=0)
    assert hypotheses(generate(toy, "--path", model))
    assert Responder(model).respond(["tea?"]) == Responder(plain).respond(["tea?"])


def test_hydra_reports_a_misspelt_option_in_one_message(toy, tmp_path):
    done = hydra_train(tmp_path, hydra_config(toy, tmp_path), "+model.hiden_dim=3")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("error: rc_ki_lstm_tiny has no model.hiden_dim.")


def test_hydras_own_error_handler_shows_the_error():
    code = """
from hydra._internal.utils import run_and_report
def run_job():  # hydra prints what comes after a function of this name
    (lambda: 1 / 0)()
run_and_report(run_job)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ZeroDivisionError" in done.stderr and "etype" not in done.stderr
