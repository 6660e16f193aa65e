import numpy as np
from commands import mlcl
from pytest import approx
from toy_dialog import (
    CALIBRATOR,
    TOPICS,
    train,
)

from mlcl_plugins.dialog.calibrator.teacher import Teacher, ridge, write_teacher
from mlcl_plugins.tasks.dialog_folder import DialogFolder


def test_ridge_recovers_a_linear_function():
    features = np.hstack([np.random.default_rng(0).normal(size=(500, 2)), np.ones((500, 1))])
    assert ridge(features, features @ [2, -1, 3]) == approx([2, -1, 3], abs=0.01)


def test_a_teacher_and_word_vectors_reach_the_calibrator(toy, tmp_path):
    def encode(texts):
        return np.array([[topic in text for topic in TOPICS] for text in texts], dtype=float)

    data = DialogFolder(toy.data)
    texts, pairs = (data.raw_text("train", 0), data.raw_text("train", 1)), data.pairs("train")
    quality = np.array([float("tea" in response) for response in texts[1]])
    write_teacher(tmp_path / "t", encode, texts=texts, pairs=pairs, quality=quality, name="topics")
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
