import math
import shutil

import numpy as np
import pytest
from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import CALIBRATOR, GENERATOR, SIZES, train

from mlcl_plugins.dialog.calibrator.teacher import Teacher, ridge, teach
from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged
from mlcl_plugins.dialog.weighting import baselines as baselines
from mlcl_plugins.files.errors import InputError


def weigh(toy, out, *options):
    result = mlcl("dialog", "weigh", toy.model, toy.calibrator, toy.data, "--out", out, *options)
    return np.load(out / "scores.npy"), result.stderr


def folder(data):
    from mlcl_plugins.tasks.dialog_folder import DialogFolder

    return DialogFolder(data)


def test_weigh_resumes_after_a_kill_with_the_same_result(toy, tmp_path, monkeypatch):
    from mlcl_plugins.workflows.dialog import weigh as _weigh

    monkeypatch.setattr(_weigh, "_BLOCK_PAIRS", 50)
    whole, _ = weigh(toy, tmp_path / "whole")
    roll_out = _weigh._Job.roll_out

    def killed(job, indices):
        roll_out(job, indices[:2])
        raise InputError("killed")

    with monkeypatch.context() as patch:
        patch.setattr(_weigh._Job, "roll_out", killed)
        mlcl_error("dialog", "weigh", toy.model, toy.calibrator, toy.data, "--out", tmp_path / "w")
    assert not (tmp_path / "w").exists()
    resumed, printed = weigh(toy, tmp_path / "w")
    assert "2 of 5 blocks are done" in printed
    assert (resumed == whole).all()
    assert {path.name for path in tmp_path.iterdir()} == {"whole", "w"}


def test_rollouts_in_bf16_leave_the_scores_of_pairs_exact(toy, tmp_path):
    for precision in ("bf16", "fp32"):
        weigh(toy, tmp_path / precision, "--precision", precision, "--subset", 10, "--rollouts", 1)
    assert (np.load(tmp_path / "bf16/pairs.npy") == np.load(tmp_path / "fp32/pairs.npy")).all()


def test_workers_change_no_score(toy, tmp_path):
    assert weigh(toy, tmp_path / "two", "--workers", 2)[0] == approx(
        weigh(toy, tmp_path / "one")[0]
    )


@pytest.mark.parametrize("mode", ["token", "prefix"])
def test_the_head_predicts_the_pairs_that_were_not_rolled_out(toy, tmp_path, mode):
    full, _ = weigh(toy, tmp_path / "full", "--rollout", mode, "--rollouts", 16)
    predicted, _ = weigh(toy, tmp_path / "part", "--rollout", mode, "--subset", 120)
    assert np.corrcoef(full.mean(1), predicted.mean(1))[0, 1] > 0.8


def test_scores_for_other_pairs_are_refused(toy, tmp_path):
    weigh(toy, tmp_path / "w")
    with pytest.raises(InputError, match="scores for other training pairs"):
        train(
            toy.data,
            tmp_path / "m",
            *GENERATOR,
            *SIZES,
            "--reverse",
            "--weights-path",
            tmp_path / "w",
        )


def test_every_baseline_and_control(toy, tmp_path):
    data = shutil.copytree(toy.data, tmp_path / "data")
    ours, _ = weigh(toy, tmp_path / "ours")
    responses = folder(data).pairs("train").responses
    words, first = responses.flat != EOS, responses.starts

    def reweigh(kind, command=mlcl):
        sources = ["--scores", tmp_path / "ours", "--calibrator", toy.calibrator]
        result = command("dialog", "reweigh", kind, data, "--out", tmp_path / kind, *sources)
        return np.load(tmp_path / kind / "scores.npy")[:, 0] if command is mlcl else result

    assert "has no ratings" in reweigh("gt", mlcl_error)
    (data / "train.quality").write_text("0.5\n" * 240)
    assert "no pair rated L4" in reweigh("df+", mlcl_error)
    (data / "train.quality").write_text("0.5\n0.75\n1\n-\n" * 60)
    assert reweigh("gt")[first[:4]].tolist() == [0.5, 0.75, 1, 0.75]
    assert reweigh("df+")[first[:4]].tolist() == [0, 1, 1, 0]
    assert reweigh("df")[first].sum() == round(0.64 * 240)
    assert (reweigh("pt") == ours[:, 1]).all()
    assert reweigh("sentence")[~words] == approx(ours.mean(1)[~words], abs=1e-5)
    shuffled = reweigh("shuffled")
    assert (
        sorted(shuffled[words]) == sorted(ours.mean(1)[words]) and (shuffled != ours.mean(1)).any()
    )
    z = (ours.mean(1)[words] - ours.mean(1)[words].mean()) / ours.mean(1)[words].std()
    assert reweigh("constant") == approx(np.where(words, np.exp(z.clip(-2, 2)).mean(), 1), rel=1e-4)
    assert reweigh("rarity")[~words] == approx(math.log(len(words) / 240))
    (tmp_path / "t").write_text("\t".join(folder(data).raw_text("train", s)[0] for s in (0, 1)))
    scored = mlcl("dialog", "score", toy.calibrator, tmp_path / "t").stdout.splitlines()[1]
    assert reweigh("cn")[0] == approx(float(scored.split("\t")[2]), abs=1e-5)


def test_controls_treat_the_scores_of_pairs_as_they_treat_those_of_tokens(toy, tmp_path):
    ours, _ = weigh(toy, tmp_path / "ours")
    pairs = np.load(tmp_path / "ours" / "pairs.npy")
    responses = folder(toy.data).pairs("train").responses

    def reweigh(kind, file="pairs.npy"):
        options = ["--scores", tmp_path / "ours", "--pair-contrast", 0.5]
        mlcl("dialog", "reweigh", kind, toy.data, "--out", tmp_path / kind, *options)
        return np.load(tmp_path / kind / file)[:, 0]

    def z(values):
        return ((values - values.mean()) / values.std()).clip(-2, 2)

    assert (reweigh("pt") == pairs[:, 1]).all()
    shuffled = reweigh("shuffled")
    assert sorted(shuffled) == sorted(pairs.mean(1)) and (shuffled != pairs.mean(1)).any()
    shares = [(responses.flat == token).mean() for token in responses[0]]
    assert reweigh("rarity")[0] == approx(-np.log(shares).sum())
    factors, words = np.exp(z(pairs.mean(1)) / 2), responses.flat != EOS
    word = (np.exp(z(ours.mean(1)[words])) * factors.repeat(responses.sizes - 1)).mean()
    expected = np.where(words, word, factors.mean())
    assert reweigh("constant", "scores.npy") == approx(expected, rel=1e-4)


def test_rw_lowers_common_responses():
    # Mean log bigram counts are ln 2, ln 2 and 0, whose mean is 2/3 ln 2. Lengths are equal.
    weights = baselines.reweighting(Ragged.of([[4, EOS], [4, EOS], [5, EOS]]))
    assert weights == approx([(math.exp(-1.5) + 1) / 2] * 2 + [1])


def test_df_compares_mean_vectors():
    pairs = Pairs(Ragged.of([[4, 5, EOS], [4, EOS]]), Ragged.of([[4, EOS], [5, EOS]]))
    assert baselines.topical_similarity(pairs, np.eye(6), np.eye(6)) == approx([0.5**0.5, 0])


def test_ridge_recovers_a_linear_function():
    features = np.hstack([np.random.default_rng(0).normal(size=(500, 2)), np.ones((500, 1))])
    assert ridge(features, features @ [2, -1, 3]) == approx([2, -1, 3], abs=0.01)


def test_a_teacher_and_word_vectors_reach_the_calibrator(toy, tmp_path):
    from toy_dialog import TOPICS

    def encode(texts):
        return np.array([[topic in text for topic in TOPICS] for text in texts], dtype=float)

    data = folder(toy.data)
    texts, pairs = (data.raw_text("train", 0), data.raw_text("train", 1)), data.pairs("train")
    quality = np.array([float("tea" in response) for response in texts[1]])
    teach(tmp_path / "t", encode, texts=texts, pairs=pairs, quality=quality, name="topics")
    tea, jazz = (texts[1].index(f"{topic} is great") for topic in ("tea", "jazz"))
    own, other = Teacher(tmp_path / "t", pairs).targets(np.array([[tea, jazz]]))[0]
    assert own[0] > 0.9 and other[0] < 0.1
    assert own[1] == approx(1, abs=0.05)

    (tmp_path / "v").write_text("tea 1 0\nsoup 1 0\njazz 0 1\n")
    extras = [[], ["--teacher-path", tmp_path / "t"], ["--word-vectors", tmp_path / "v"]]
    checkpoints = [
        train(toy.data, tmp_path / str(n), *CALIBRATOR, *x) for n, x in enumerate(extras)
    ]
    assert len({mlcl("dialog", "score", path, toy.table).stdout for path in checkpoints}) == 3
