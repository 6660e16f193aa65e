from commands import mlcl
from toy_dialog import CALIBRATOR, train


def test_word_vectors_reach_the_calibrator(toy, tmp_path):
    (tmp_path / "v").write_text("tea 1 0\nsoup 1 0\njazz 0 1\n")
    without = train(toy.data, tmp_path / "without", *CALIBRATOR)
    given = train(toy.data, tmp_path / "given", *CALIBRATOR, "--word-vectors", tmp_path / "v")
    assert len({mlcl("dialog", "score", path, toy.table).stdout for path in (without, given)}) == 2
