import math
import shutil

import numpy as np
from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import (
    weighed,
)

from mlcl_plugins.dialog.data.tokens import EOS
from mlcl_plugins.tasks.dialog_folder import DialogFolder


def test_every_baseline_and_control(toy, tmp_path):
    data = shutil.copytree(toy.data, tmp_path / "data")
    ours, _ = weighed(toy, tmp_path / "ours")
    responses = DialogFolder(data).pairs("train").responses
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
    (tmp_path / "t").write_text(
        "\t".join(DialogFolder(data).raw_text("train", s)[0] for s in (0, 1))
    )
    scored = mlcl("dialog", "score", toy.calibrator, tmp_path / "t").stdout.splitlines()[1]
    assert reweigh("cn")[0] == approx(float(scored.split("\t")[2]), abs=1e-5)


def test_controls_treat_the_scores_of_pairs_as_they_treat_those_of_tokens(toy, tmp_path):
    ours, _ = weighed(toy, tmp_path / "ours")
    pairs = np.load(tmp_path / "ours" / "pairs.npy")
    responses = DialogFolder(toy.data).pairs("train").responses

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
