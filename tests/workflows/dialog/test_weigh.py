from types import SimpleNamespace

import numpy as np
import pytest
from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import (
    GENERATOR,
    SIZES,
    binarize,
    toy_pairs,
    train,
    weighed,
    write_table,
)

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.weighting import weigh


def test_weigh_resumes_after_a_kill_with_the_same_result(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(weigh, "_BLOCK_PAIRS", 50)
    whole, _ = weighed(toy, tmp_path / "whole")
    roll_out = weigh._Job.roll_out

    def killed(job, indices):
        roll_out(job, indices[:2])
        raise InputError("killed")

    with monkeypatch.context() as patch:
        patch.setattr(weigh._Job, "roll_out", killed)
        mlcl_error("dialog", "weigh", toy.model, toy.calibrator, toy.data, "--out", tmp_path / "w")
    assert not (tmp_path / "w").exists()
    resumed, printed = weighed(toy, tmp_path / "w")
    assert "2 of 5 blocks are done" in printed
    assert (resumed == whole).all()
    assert {path.name for path in tmp_path.iterdir()} == {"whole", "w"}


def test_rollouts_in_bf16_leave_the_scores_of_pairs_exact(toy, tmp_path):
    for precision in ("bf16", "fp32"):
        weighed(
            toy, tmp_path / precision, "--precision", precision, "--subset", 10, "--rollouts", 1
        )
    assert (np.load(tmp_path / "bf16/pairs.npy") == np.load(tmp_path / "fp32/pairs.npy")).all()


def test_workers_change_no_score(toy, tmp_path):
    """More pairs than a block holds, so that each worker has a share."""
    pairs = [
        (f"{word} {query}", response)
        for word in ("oh", "hm", "well")
        for query, response in toy_pairs()
    ]
    mlcl("dialog", "prepare", write_table(tmp_path / "t", pairs), "--out", tmp_path / "data")
    dictionary = ["--joined-dictionary", "--srcdict", toy.data / "dict.query.txt"]
    data = binarize(tmp_path / "data", "query", "response", *dictionary)
    assert len(DialogFolder(data).pairs("train")) > weigh._BLOCK_PAIRS
    larger = SimpleNamespace(**vars(toy) | {"data": data})
    one, _ = weighed(larger, tmp_path / "one", "--rollouts", 1)
    two, _ = weighed(larger, tmp_path / "two", "--rollouts", 1, "--workers", 2)
    assert two == approx(one)


@pytest.mark.parametrize("mode", ["token", "prefix"])
def test_the_head_predicts_the_pairs_that_were_not_rolled_out(toy, tmp_path, mode):
    full, _ = weighed(toy, tmp_path / "full", "--rollout", mode, "--rollouts", 16)
    predicted, _ = weighed(toy, tmp_path / "part", "--rollout", mode, "--subset", 120)
    assert np.corrcoef(full.mean(1), predicted.mean(1))[0, 1] > 0.8


def test_scores_for_other_pairs_are_refused(toy, tmp_path):
    weighed(toy, tmp_path / "w")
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
