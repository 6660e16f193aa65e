"""The dialogue recipes with --pretrained."""

import json
from pathlib import Path

import pytest
import torch
from commands import mlcl, recipe
from toy_dialog import toy_pairs, write_table
from toy_pretrained import Reference, as_messages, save_tiny_model

from mlcl_plugins.cli.recipes import parse
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.workflows.recipes import dialog

QUICK = "--preset tiny --warm-epochs 0.2 --calibrator-epochs 0.2 --subset 8 --precision fp32"
START = ["pairs.tsv", "run", "--pretrained", "base"]


@pytest.fixture(autouse=True)
def pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "pairs.tsv", toy_pairs()[:80])


def jobs(options):
    """What the recipe would do, by the name of each step."""
    mlcl(
        "dialog",
        "prepare",
        "pairs.tsv",
        "--out",
        "run/data",
        "--pretrained",
        save_tiny_model(Path("base")),
    )
    return {s.name: s.job for s in dialog.steps(*parse("dialog", [*START, *options.split()]))}


def run(name, options):
    done = recipe(name, *START, *options.split())
    assert done.returncode == 0, done.stderr


def test_the_recipe_compares_untuned_plain_and_calibrated(tmp_path):
    base = Reference(save_tiny_model(tmp_path / "base"))
    Path("check.py").write_text("score = lambda chats: [len(c[-1]['content']) for c in chats]")
    options = "--judge check.py:score --mmi tuned --tune-queries 2 -- --top-layers 1"
    run("dialog", f"{QUICK} {options}")
    metrics = json.loads(Path("run/metrics.json").read_text())["systems"]
    written = list(map(json.loads, read_lines("run/responses/untuned.jsonl")))
    assert metrics["untuned"]["score"] == pytest.approx(sum(map(len, written)) / len(written))
    assert Path("run/responses/valid-untuned.txt").exists()
    assert list(metrics) == ["untuned", "plain", "model", "plain-mmi", "model-mmi"]
    assert len({found["perplexity"] for found in metrics.values()}) == 3
    assert "how much likelier the context" in Path("run/report.html").read_text()

    state = torch.load("run/model/checkpoint_best.pt", weights_only=True)
    assert all(".layers.1." in name for name in state["model"])
    limits = {"max_new_tokens": state["task_state"]["longest_response"], "eos_token_id": 1}
    query, answer = (
        read_lines(f"run/{p}")[0] for p in ("data/test.raw.query", "responses/untuned.txt")
    )
    assert answer == " ".join(base.greedy([query], **limits).splitlines())


def test_without_mmi_and_the_lstm_their_stages_are_left_out():
    found = jobs("--policy pretrained")
    responses = [f"respond-{name}" for name in ("untuned", "plain", "model")]
    assert list(found)[3:] == ["plain", "weights", "model", *responses, "report"]
    assert found["weights"].args[0] == Path("run/plain/checkpoint_best.pt")
    assert found["report"].keywords["policy"] == "plain"
    assert found["report"].args[1] == ["untuned", "plain", "model"]


@pytest.mark.parametrize(
    ("options", "before", "command"),
    [
        ("--teacher none", [], "weigh_by_context"),
        ("--policy lstm", ["warm"], "weigh"),
    ],
)
def test_the_policy_chooses_what_weighs_the_words(options, before, command):
    found = jobs(f"--mmi none {options}")
    assert list(found)[3 : 5 + len(before)] == [*before, "weights", "model"]
    assert found["weights"].func.__name__ == command
    assert "--partial-echoes" in found["calibrator"].words


@pytest.mark.parametrize("language", ["en", "de"])
def test_by_default_the_reverse_model_scores_the_pairs(language):
    found = jobs(f"--lang {language}")
    assert list(found)[:6] == ["prepare", "binarize", "reverse", "weights", "model", "plain"]
    assert found["weights"].args[:2] == ("base", Path("run/reverse/checkpoint_best.pt"))
    assert "--echo-weight" in found["model"].words


def test_a_calibrator_as_teacher_scores_the_pairs_and_grades_no_samples():
    found = jobs("--teacher default")
    assert list(found)[:4] == ["prepare", "binarize", "weights", "model"]
    assert found["weights"].args[:2] == ("base", Path("default"))


@pytest.mark.parametrize("policy", ["context", "lstm"])
def test_where_answers_copy_nothing_punishes_it(policy):
    fixes = [
        (f"Fix: parcel {n} were sent on Monday", f"Parcel {n} was sent on Monday")
        for n in range(40)
    ]
    write_table(Path("pairs.tsv"), fixes)
    commands = [job.words for job in jobs(f"--policy {policy}").values() if hasattr(job, "words")]
    assert any("--pair-contrast" in words for words in commands)
    assert not any({"--echo-weight", "--partial-echoes"} & set(words) for words in commands)


@pytest.mark.parametrize(("options", "size"), [("", "4"), ("--batch-size 16", "16")])
def test_a_batch_has_about_sixteen_answers_however_long_the_conversations(options, size):
    turns = ([f"turn {turn} of chat {chat}" for turn in range(9)] for chat in range(20))
    chats = [{"messages": as_messages(texts)[:-1]} for texts in turns]
    Path("pairs.tsv").write_text("\n".join(map(json.dumps, chats)))
    words = jobs(options)["plain"].words
    assert words[words.index("--batch-size") + 1] == size


def test_the_comparison_trains_its_controls_on_the_pretrained_model(tmp_path):
    save_tiny_model(tmp_path / "base")
    run("compare", f"{QUICK} --systems dft,filtered --seeds 1 --mmi none --policy pretrained")
    systems = json.loads(Path("run/metrics.json").read_text())["systems"]
    assert list(systems) == ["plain", "dft", "filtered"]
    assert len({system["metrics"]["perplexity"] for system in systems.values()}) == 3
