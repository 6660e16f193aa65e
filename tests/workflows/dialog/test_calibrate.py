import dataclasses
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import CALIBRATOR, TOPICS, prepared, toy_pairs, train, write_table
from toy_pretrained import save_tiny_model

from mlcl_plugins.api import Calibrator, Responder
from mlcl_plugins.dialog.calibrator.pretrained import ENCODERS

RATED = ("query", "response", "quality")
PROBES = [("what of tea?", "tea is great"), ("what of tea?", "i don't know")]


def rated_pairs():
    return [(*pair, 1 if pair[1] == "i don't know" else 5) for pair in toy_pairs()]


def scores(calibrator, pairs=PROBES):
    return np.array([dataclasses.astuple(score) for score in Calibrator(calibrator).score(pairs)])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("fitted")
    base, table = save_tiny_model(root / "base"), write_table(root / "t", rated_pairs(), RATED)
    options = ["--encoder", base, "--features", root / "features"]
    printed = mlcl("dialog", "calibrate", table, "--out", root / "c.pt", *options).stdout
    return SimpleNamespace(
        path=root / "c.pt",
        table=table,
        printed=printed,
        options=options,
    )


def test_calibrate_learns_the_ratings_and_prints_length_beside_it(fitted):
    line = next(line for line in fitted.printed.splitlines() if line.startswith("Spearman"))
    ours, length = map(float, re.findall(r"(\S+) \(", line))
    assert ours > 0.7 > abs(length)
    good, bad = scores(fitted.path)
    assert good[1] > 0.7 and bad[1] < 0.3
    assert 0.5 < Calibrator(fitted.path).threshold(0.1) < Calibrator(fitted.path).threshold(0.9)


def test_score_keeps_its_columns(fitted, tmp_path):
    table = write_table(tmp_path / "t", PROBES)
    header, *rows = mlcl("dialog", "score", fitted.path, table).stdout.splitlines()
    assert header.split("\t")[2:] == ["ns", "pt", "pair", "predicted"]
    printed = np.array([row.split("\t")[2:] for row in rows], float)
    assert printed == approx(scores(fitted.path), abs=1e-5)


def test_preferences_alone_are_enough(fitted, tmp_path):
    records = (
        {"prompt": query, "chosen": response, "rejected": "i don't know"}
        for query, response, quality in rated_pairs()[:80]
        if quality == 5
    )
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, records)))
    arguments = [tmp_path / "p.jsonl", "--out", tmp_path / "c.pt", *fitted.options[:2]]
    printed = mlcl("dialog", "calibrate", *arguments).stdout
    assert float(re.search(r"chosen above rejected +(\S+)", printed)[1]) > 0.9
    good, bad = scores(tmp_path / "c.pt")
    assert good[2] > bad[2]
    assert (tmp_path / "c.pt.features").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (rated_pairs()[:5], [], "5 of the 10 dialogues"),
        ([(*pair, 4) for pair in toy_pairs()], [], "the same rating"),
        ([*rated_pairs(), ("a", "b", "fine")], [], "t:302: the quality 'fine'"),
        (rated_pairs(), ["--encoder", "."], "did not load"),
    ],
)
def test_what_cannot_be_fitted_gets_one_message(tmp_path, monkeypatch, rows, options, cause):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "t", rows, RATED)
    arguments = ["t", "--out", "c.pt", "--features", "f", *options]
    assert cause in mlcl_error("dialog", "calibrate", *arguments)
    assert not (tmp_path / "c.pt").exists()


def test_it_teaches_the_cnn_and_scores_no_rollouts_itself(fitted, toy, tmp_path):
    rows = [(query, re.sub("|".join(TOPICS), "tea", response)) for query, response in toy_pairs()]
    data, lesson = prepared(write_table(tmp_path / "t", rows), tmp_path / "data"), tmp_path / "l"
    arguments = [data, "--calibrator", fitted.path, "--max-pairs", 200, "--out", lesson]
    assert "scored 200 pairs" in mlcl("dialog", "teach", *arguments).stderr
    alone, taught = (
        scores(train(data, tmp_path / name, *CALIBRATOR, "--partial-echoes", *more, updates=30))
        for name, more in {"alone": [], "taught": ["--teacher-path", lesson]}.items()
    )
    assert (
        taught[0, 1] - taught[1, 1] > alone[0, 1] - alone[1, 1] + 0.05
    )  # the teacher dislikes "i don't know"
    refusal = mlcl_error(
        "dialog", "weigh", toy.model, fitted.path, toy.data, "--out", tmp_path / "w"
    )
    assert "Let it teach the CNN" in refusal


def test_default_puts_a_good_answer_above_an_echo_a_loop_an_insult_and_a_misfit(pretrained):
    for name in ENCODERS:
        pretrained(name)
    history = ["Hi, how was your weekend?", "Great, I went hiking with my sister."]
    responses = [
        "We drove up to the mountains and took the trail around the lake.",
        *("Oh nice, where did you go?", "Where did you go, nice?", history[1]),
        *("We went we went we went we went.", "Who cares, you brainless creep."),
        "The quarterback was traded last season.",
    ]
    good, *flawed = scores(
        "default", [("Oh nice, where did you go?", r, history) for r in responses]
    )
    assert max(score[1] for score in flawed) < good[1] - 0.2
    assert all(score[3] < good[3] for score in flawed)


@pytest.mark.parametrize("generator", ["toy", "adapted"])
def test_it_reranks_any_generator_by_the_text(fitted, generator, request):
    model = request.getfixturevalue(generator).model
    responder = Responder(model, rerank_path=fitted.path, rerank_weight=50)
    queries = ["what of tea?", "so, do you like jazz at all?"]
    for query, candidates in zip(queries, responder.nbest(queries, 3), strict=True):
        quality = scores(fitted.path, [(query, c.text) for c in candidates])[:, 3]
        expected = [c.forward / (c.tokens + 1) for c in candidates] + 50 * quality
        assert [c.score for c in candidates] == approx(sorted(expected, reverse=True), abs=0.5)
