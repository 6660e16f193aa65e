"""The report with a --judge, on the models of a stored RUN and on answers that are written here."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from commands import mlcl
from pytest import approx
from released_run import RELEASED_DIALOG, enter_released_runs
from toy_dialog import binarize, toy_pairs, write_table
from toy_pretrained import save_tiny_encoder

from mlcl_plugins.api import Calibrator, InputError
from mlcl_plugins.dialog.data.exact import exact_pairs
from mlcl_plugins.files.reading import read_json, read_lines
from mlcl_plugins.files.writing import write_lines
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.evaluation import report
from mlcl_plugins.workflows.dialog.evaluation.comparison import write_comparison
from mlcl_plugins.workflows.dialog.evaluation.report_judge import ReportJudge, judge_cautions
from mlcl_plugins.workflows.recipes import run_recipe

RUN = Path("dialog")
RIGHT, WRONG = "def f():\n    return 1", "def f():\nreturn 1"
CHECKER = """
def score(conversations):
    with open("asked", "a") as asked:
        asked.writelines(f"{chat!r}\\n" for chat in conversations)
    return ["\\n    return" in chat[-1]["content"] for chat in conversations]
"""


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    enter_released_runs(tmp_path, monkeypatch)
    monkeypatch.setattr("mlcl_plugins.dialog.evaluation.intervals._RESAMPLES", 100)
    Path("check.py").write_text(CHECKER)


def answer(right):
    """Prepare 30 queries for each split, of which each named system answers so many rightly."""
    words = (RUN / "data").rename("old") / "dict.query.txt"
    mlcl("dialog", "prepare", write_table(Path("more.tsv"), toy_pairs()), "--out", RUN / "data")
    binarize(RUN / "data", "query", "response", "--joined-dictionary", "--srcdict", words)
    for name, count in right.items():
        texts = [RIGHT] * count + [WRONG] * (30 - count)
        write_lines(RUN / "responses" / f"{name}.jsonl", map(json.dumps, texts))
        write_lines(RUN / "responses" / f"{name}.txt", (" ".join(t.split()) for t in texts))
    return list(right)


def reported(*, test, valid, teacher=None):
    """`test` and `valid` are the plain and the calibrated model's right answers."""
    names = ["plain", "model", "valid-plain", "valid-model"]
    answer(dict(zip(names, [*test, *valid], strict=True)))
    judge = ReportJudge("check.py:score", [teacher])
    report.write_report(RUN, names, vectors=None, rollout="token", judge=judge)
    return read_json(RUN / "metrics.json"), (RUN / "summary.txt").read_text()


def test_the_judges_figure_leads_and_it_reads_answers_as_written():
    metrics, summary = reported(test=(6, 21), valid=(3, 24))
    assert next(iter(metrics)) == "scores" and metrics["scores"]["plain"]["mean"] == approx(0.2)
    # The normal interval of 15 gains in 30 is 1.96 * sqrt(0.25 / 30) on each side.
    expected = {"mean": 0.7, "change": 0.5, "low": 0.32, "high": 0.68}
    assert metrics["scores"]["model"] == approx(expected, abs=0.06)
    assert metrics["verdicts"]["model"]["outcome"] == "helped"
    assert metrics["choice"]["system"] == "model" and "+0.700" in metrics["choice"]["reasons"]
    assert "0.700  against plain +0.500" in summary.splitlines()[2]
    page = (RUN / "report.html").read_text()
    assert page.index("+0.500") < page.index("Dist-2") and "Use the calibrated model" in page
    assert not re.search("whether answers are right|both the teacher", page + summary)
    first = next(exact_pairs(RUN / "data", "test"))
    chat = [{"role": "user", "content": first.query}, {"role": "assistant", "content": RIGHT}]
    assert read_lines("asked")[0] == repr(chat)


@pytest.mark.parametrize(
    ("test", "valid", "outcome", "system"),
    [
        ((0, 30), (10, 10), "helped", "plain"),
        ((30, 0), (0, 30), "harmed", "model"),
        ((0, 3), (0, 3), "undecided", "plain"),  # three gains and no loss: p = 0.25 by their signs
    ],
)
def test_validation_data_alone_chooses_the_model(test, valid, outcome, system):
    metrics, summary = reported(test=test, valid=valid)
    assert metrics["verdicts"]["model"]["outcome"] == outcome
    assert metrics["choice"]["system"] == system and f"{system}/checkpoint_best.pt" in summary
    assert ("cannot show that calibration helps" in summary) == (system == "plain")


@pytest.mark.parametrize(("right", "system"), [(30, "untuned"), (16, "model"), (0, "model")])
def test_the_untuned_model_is_chosen_if_it_is_clearly_best(right, system):
    answer({"valid-untuned": right, "valid-plain": 0, "valid-model": 15})
    judge, data = ReportJudge("check.py:score", []), DialogFolder(RUN / "data")
    choice = report._choice(RUN, data, ["untuned", "plain", "model"], judge, may_copy=True)
    assert choice["system"] == system


def test_the_report_says_when_the_judge_taught():
    _, summary = reported(test=(0, 9), valid=(0, 9), teacher=f"{Path.cwd()}/check.py:score")
    assert "Beware: check.py:score is both the teacher and the judge" in summary
    assert not ReportJudge("check.py:score", ["check.py:other", "default"]).also_taught


def test_only_a_checker_or_a_reward_model_speaks_of_right_answers(tmp_path):
    from transformers import AutoModelForSequenceClassification as Classifier
    from transformers import AutoTokenizer

    encoder = str(save_tiny_encoder(tmp_path / "encoder"))
    Classifier.from_pretrained(encoder, num_labels=1).save_pretrained("reward")
    AutoTokenizer.from_pretrained(encoder).save_pretrained("reward")
    kinds = {
        "check.py:score": "checker",
        "reward": "reward model",
        "default": "calibrator",
        "dialog/calibrator/checkpoint_best.pt": "calibrator",
        encoder: "sentence encoder",
    }
    for name, kind in kinds.items():
        judge = ReportJudge(name, [])
        is_warned = "do not show whether answers are right" in "".join(judge_cautions(judge))
        assert (judge.kind, is_warned) == (kind, kind not in ("checker", "reward model"))

    names = answer({"plain": 3, "model": 9, "valid-plain": 3, "valid-model": 9})
    report.write_report(RUN, names, vectors=None, rollout="token", judge=judge)
    metrics = read_json(RUN / "metrics.json")
    assert not metrics["scores"] and "relevance" in metrics["systems"]["model"]

    report.write_report(RUN, names, vectors=None, rollout="token", judge=ReportJudge("reward", []))
    own = Calibrator("reward").score(pair.texts for pair in exact_pairs(RUN / "data", "test"))
    expected = sum(score.pt for score in own) / 30
    assert read_json(RUN / "metrics.json")["scores"]["references"]["mean"] == approx(expected)


def test_the_comparison_leads_with_the_judge_too():
    names = answer({"plain.1": 6, "default.1": 21})
    for name in names:
        shutil.copytree(RUN / "plain", RUN / name)
    judge = ReportJudge("check.py:score", [])
    write_comparison(RUN, names, split="valid", vectors=None, judge=judge, teacher=None)
    ours = read_json(RUN / "metrics.json")["systems"]["default"]
    assert ours["metrics"]["score"] == approx(0.7)
    assert ours["against_plain"]["score"]["change"] == approx(0.5)
    assert "Calibration helped." in (RUN / "report.html").read_text()


def test_a_rerun_pays_for_no_score_twice_and_follows_the_checker(capsys):
    def redone(**options):
        run_recipe(replace(RELEASED_DIALOG, **options), RUN)
        return re.findall(r"\[(\S+)\] took", capsys.readouterr().err)

    with pytest.raises(InputError, match="has no function 'lost'"):
        redone(judge="check.py:lost")
    assert "[prepare]" not in capsys.readouterr().err
    redone()
    summary = (RUN / "summary.txt").read_text()
    assert "Dist-2 and relevance do not show whether answers are right" in summary
    assert "Use the plain model" in summary

    judge = "check.py:score"
    assert redone(judge=judge) == ["respond-valid-plain", "respond-valid-model", "report"]
    asked = read_lines("asked")
    assert len(asked) == len(set(asked)) and redone(judge=judge) == []
    (RUN / "report.html").unlink()
    assert redone(judge=judge) == ["report"] and read_lines("asked") == asked

    Path("check.py").write_text("def score(chats): return [-2] * len(chats)")
    assert redone(judge=judge) == ["report"]
    assert read_json(RUN / "metrics.json")["scores"]["model"]["mean"] == -2

    def own(chats):
        return [own.value] * len(chats)

    for own.value in (3, 4):
        assert redone(judge=own) == ["report"]
        assert read_json(RUN / "metrics.json")["scores"]["model"]["mean"] == own.value
