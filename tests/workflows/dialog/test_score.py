from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import write_table

from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.workflows.dialog.scoring.cnn_judge import CnnJudge


def test_score_keeps_the_table_and_prefers_the_fitting_response(toy, tmp_path):
    rows = [("what of tea?", "tea is great", "x"), ("what of tea?", "jazz is great", "y")]
    table = write_table(tmp_path / "t", rows, ("Query", "response", "note"))
    header, *lines = mlcl("dialog", "score", toy.calibrator, table).stdout.splitlines()
    assert header.split("\t") == ["Query", "response", "note", "ns", "pt", "pair", "predicted"]
    assert [tuple(line.split("\t")[:3]) for line in lines] == rows
    good, bad = ([float(value) for value in line.split("\t")[3:]] for line in lines)
    assert good[3] == approx(sum(good[:3]) / 3, abs=1e-5)
    assert good[3] > bad[3]


def test_a_column_of_the_logs_own_survives_and_old_scores_do_not(toy, tmp_path):
    table = write_table(tmp_path / "t", [("a", "b", "mine")], ("query", "response", "pair"))
    header, row = mlcl("dialog", "score", toy.calibrator, table).stdout.splitlines()
    assert header.split("\t")[2:] == ["pair", "ns", "pt", "mlcl_pair", "predicted"]
    assert row.split("\t")[2] == "mine"
    table = write_table(tmp_path / "t", [("a", "b")])
    scored = mlcl("dialog", "score", toy.calibrator, table).stdout
    table.write_text(scored)
    assert mlcl("dialog", "score", toy.calibrator, table).stdout == scored


def test_a_second_run_is_refused_and_a_private_log_gives_private_scores(toy, tmp_path, monkeypatch):
    table, out = write_table(tmp_path / "t", [("a", "b")]), tmp_path / "scores"
    table.chmod(0o600)
    command, score, refusals = ["dialog", "score", toy.calibrator, table], CnnJudge.columns, []

    def disturbed(self, pairs):
        refusals.append(mlcl_error(*command, "--out", out))
        return score(self, pairs)

    monkeypatch.setattr(CnnJudge, "columns", disturbed)
    mlcl(*command, "--out", out)
    assert "another process" in refusals[0]
    assert (len(read_lines(out)), out.stat().st_mode & 0o777) == (2, 0o600)
