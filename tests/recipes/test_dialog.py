"""True command-line runs, from a folder outside the checkout whose name needs quoting."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import fairseq, mlcl, recipe
from scipy.stats import spearmanr
from toy_dialog import hypotheses, toy_pairs, write_table

from mlcl_plugins.files.checkpoints import load_plain_values
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.workflows.dialog.evaluation.systems import DEFAULT_SYSTEMS

QUICK = ["--preset", "tiny", "--warm-epochs", "8", "--reverse-epochs", "1", "--subset", "100"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    rows = [(*pair, 1 + number % 5) for number, pair in enumerate(toy_pairs())]
    write_table(folder / "my chats.tsv", rows, ("query", "response", "quality"))
    return folder


def test_the_dialogue_recipe(home):
    arguments = [
        "dialog",
        "my chats.tsv",
        "Jo's run",
        *QUICK,
        "--bpe=30",
        "--",
        "--dropout",
        "0.05",
    ]
    done, run = recipe(*arguments, cwd=home), home / "Jo's run"
    assert done.returncode == 0, done.stderr
    assert "Jo's run/report.html" in done.stdout

    metrics = json.loads((run / "metrics.json").read_text())
    assert list(metrics["systems"]) == ["plain", "model", "plain-mmi", "model-mmi"]
    page = (run / "report.html").read_text()
    assert "http" not in page and "@@" not in page[: page.index("<h2>The calibrator")]

    for name, file in {"plain-mmi": "mmi-plain.pt", "model-mmi": "mmi.pt"}.items():
        tuned = load_plain_values(run / file)["task_state"]["mmi"]
        assert metrics["mmi"][name] == tuned and f"λ = {tuned['backward']:g} " in page
    is_idle = [weights["backward"] == 0 for weights in metrics["mmi"].values()]
    assert page.count("tuning chose λ = 0") == done.stdout.count("λ = 0") == sum(is_idle)
    headline = metrics["verdicts"]["model"]["headline"]
    assert headline in page and headline in done.stdout and "No judge" in page

    table = write_table(
        home / "test.tsv",
        zip(
            *(read_lines(run / "data" / f"test.raw.{s}") for s in ("query", "response")),
            strict=True,
        ),
    )
    scored = mlcl("dialog", "score", run / "calibrator" / "checkpoint_best.pt", table).stdout
    pointwise = [float(line.split("\t")[3]) for line in scored.splitlines()[1:]]
    expected = spearmanr(pointwise, np.loadtxt(run / "data" / "test.quality")).statistic
    assert metrics["calibrator"]["spearman_pt"] == pytest.approx(expected, abs=0.01)

    reported = read_lines(run / "responses" / "model-mmi.txt")
    assert reported[0].replace("'", "&#39;") in page
    model, mmi = run / "model" / "checkpoint_best.pt", ["--mmi-path", run / "mmi.pt"]
    queries = (run / "data" / "test.raw.query").read_text()
    assert mlcl("dialog", "respond", model, *mmi, input=queries).stdout.splitlines() == reported
    options = [
        "--task",
        "contrastive_dialog",
        "--path",
        model,
        *mmi,
        "--beam",
        50,
        "--batch-size",
        16,
    ]
    assert [
        h[0][1] for h in hypotheses(fairseq("generate", run / "data", *options)).values()
    ] == reported

    ours, plain = load_plain_values(model), load_plain_values(run / "plain" / "checkpoint_best.pt")
    assert (
        ours["optimizer_history"][-1]["num_updates"]
        == plain["optimizer_history"][-1]["num_updates"]
    )
    assert ours["cfg"]["model"].dropout == plain["cfg"]["model"].dropout == 0.05

    again = recipe(*arguments, cwd=home)
    assert again.stdout == done.stdout and "took" not in again.stderr

    only_plain = ["--systems", "plain", "--seeds", "1", "--mmi", "none"]
    compared = recipe("compare", *only_plain, *arguments[1:], cwd=home)
    assert compared.returncode == 0 and "report.dialog.html" in compared.stderr
    assert (run / "report.dialog.html").read_text() == page
    assert json.loads((run / "metrics.dialog.json").read_text()) == metrics
    comparison = (run / "report.html").read_text()
    assert "report.compare.html" in recipe(*arguments, cwd=home).stderr
    assert (run / "report.compare.html").read_text() == comparison != page
    assert json.loads((run / "metrics.json").read_text()) == metrics


def test_the_comparison_recipe_trains_every_system(home):
    options = ["--seeds", "1", "--mmi", "default", "--mmi-queries", "5", "--split", "valid"]
    done = recipe("compare", "my chats.tsv", "compared", *QUICK, *options, cwd=home)
    assert done.returncode == 0, done.stderr
    metrics = json.loads((home / "compared" / "metrics.json").read_text())
    systems = metrics["systems"]
    assert set(systems) == set(DEFAULT_SYSTEMS) and list(metrics["mmi"]) == ["default"]
    # Each system trained on a loss of its own.
    assert len({system["metrics"]["perplexity"] for system in systems.values()}) == len(systems)
    lengths = [systems[name]["metrics"]["length"] for name in ("gt", "plain")]
    assert systems["gt"]["against_plain"]["length"]["change"] == pytest.approx(
        lengths[0] / lengths[1] - 1
    )
    assert "S2S-GT" in (home / "compared" / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tsv", "r"], "missing.tsv: no such file"),
        (["my chats.tsv", "."], "would overwrite|mlcl made"),
        (["my chats.tsv", "run-12:30"], "a comma or a colon"),
        (["my chats.tsv", "r", "--preset", "huge"], "not one of 'tiny', 'small', 'paper'"),
        (["my chats.tsv", "r", "--judge", "all-MiniLM-L6-v2", "--teacher=default"], "judge taught"),
        (["my chats.tsv", "r", "--teacher", "lost.pt"], "lost.pt is no file"),
        (["my chats.tsv", "r", "--epoch", "1"], "No such option"),
        (["my chats.tsv", "r", "--", "--max-epoch=0"], "a number above 0"),
        (["my chats.tsv", "r", "--", "--save-dir=x"], "sets --save-dir itself"),
        (["my chats.tsv", "r", "--quality-range", "0", "1"], "my chats.tsv:3: the quality 2"),
    ],
)
def test_a_recipe_explains_bad_input_once(home, arguments, message):
    done = recipe("dialog", *arguments, cwd=home)
    assert done.returncode != 0
    assert done.stderr.count("error:") == 1 and "Traceback" not in done.stderr
    assert any(part in done.stderr for part in message.split("|"))


def test_fairseqs_own_command_gives_no_traceback_for_bad_input(home):
    command = [
        Path(sys.executable).with_name("fairseq-train"),
        "nowhere",
        "--user-dir",
        "mlcl_plugins",
    ]
    options = ["--task", "rank_calibration", "--arch", "rank_calibrator", "--batch-size", "2"]
    options += ["--criterion", "multi_level_contrastive", "--optimizer", "adam"]
    done = subprocess.run([*command, *options], cwd=home, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("error: nowhere holds no binarised pairs")
