"""Each paper's plain script, on toy data."""

from commands import ROOT, script
from toy_dialog import toy_pairs, write_table

from mlcl_plugins.api import Responder
from mlcl_plugins.files.reading import read_json, read_lines


def test_the_dialogue_paper(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCH", "rc_ki_lstm_tiny")
    pairs, out = write_table(tmp_path / "pairs.tsv", toy_pairs()[::2]), tmp_path / "my results"
    done = script("paper_dialog.sh", pairs, out, "--max-epoch", 4, "--lr", 0.01, "--embed-dim", 32)
    assert done.returncode == 0, done.stderr
    queries = read_lines(out / "data" / "test.raw.query")
    responder = Responder(out / "model" / "checkpoint_last.pt", mmi_path=out / "mmi.pt")
    assert read_lines(out / "mmi.txt") == [best.text for (best,) in responder.nbest(queries, 1)]
    assert len(read_lines(out / "beam.txt")) == len(queries) and "mmi.txt" in done.stdout


def test_the_retrieval_poster(tmp_path):
    shop, out = ROOT / "examples" / "clir", tmp_path / "my results"
    parallel = shop / "parallel.de", shop / "parallel.en"
    done = script("paper_clir.sh", shop / "collection", *parallel, "de", out, "--max-epoch", 3)
    assert done.returncode == 0, done.stderr
    systems = read_json(out / "report" / "metrics.json")["systems"]
    for name in ("svm-frozen", "svm", "ramp-frozen", "ramp"):
        assert systems[name]["test"]["map"] > systems["baseline"]["test"]["map"]
    assert (out / "translations.txt").read_text().count("\nH-") == 32
