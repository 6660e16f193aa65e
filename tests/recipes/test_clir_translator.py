import json

from commands import ROOT, recipe

SAMPLE = ROOT / "examples" / "clir"
TINY = [
    *("--encoder-layers=1", "--encoder-embed-dim=32", "--encoder-ffn-embed-dim=32"),
    *("--decoder-layers=1", "--decoder-embed-dim=32", "--decoder-ffn-embed-dim=32"),
    *("--warmup-updates=5", "--lr=0.01", "--max-tokens=300"),
]


def test_a_translator_is_trained_and_its_lists_are_tuned(tmp_path, inspect):
    arguments = [
        *("clir_translator", SAMPLE / "collection", tmp_path / "translator", "--query-lang=de"),
        *("--parallel", SAMPLE / "parallel.de", SAMPLE / "parallel.en"),
        *("--merges=200", "--nbest=2", "--epochs=4", "--", *TINY),
    ]
    done = recipe(*arguments)
    assert done.returncode == 0, done.stderr
    candidates = tmp_path / "translator" / "candidates"
    for split in ("train", "dev", "test"):
        lists = inspect(candidates / f"{split}.candidates")
        assert len(lists) == len((candidates / f"{split}.ids").read_text().splitlines())
        assert {found["derivations"] for found in lists} == {2}
        assert not any("@@ " in found["translation"] for found in lists)
    again = recipe(*arguments)
    assert again.returncode == 0 and "took" not in again.stderr

    options = ["--candidates", candidates, "--query-lang=de", "--loss=svm", "--epochs=1"]
    tuned = recipe("clir", SAMPLE / "collection", tmp_path / "tuned", *options)
    assert tuned.returncode == 0, tuned.stderr
    systems = json.loads((tmp_path / "tuned" / "metrics.json").read_text())["systems"]
    assert {"baseline", "svm", "svm-frozen"} <= set(systems)
