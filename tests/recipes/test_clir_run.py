"""The retrieval recipe as a whole."""

import json
import shutil

from commands import recipe

from mlcl_plugins.clir.search.runs import read_run


def test_the_recipe_on_awkward_paths_and_again(shop, tmp_path):
    collection = shutil.copytree(shop.collection, tmp_path / "my $(collection)")
    run = tmp_path / "it's a run"

    arguments = [
        *("clir", collection, run, "--candidates", shop.candidates, "--query-lang=de"),
        *("--loss", "listwise", "--no-grow", "--epochs", "4", "--", "--lr", "0.5"),
    ]
    done = recipe(*arguments, preloaded=False)  # once as a user runs it, start-up and all
    assert done.returncode == 0, done.stderr
    metrics = json.loads((run / "metrics.json").read_text())
    baseline, chosen = (metrics["systems"][n]["test"] for n in ("baseline", metrics["chosen"]))
    assert chosen["map"] > baseline["map"] + 0.2 and chosen["p_map"] < 0.05
    assert len(read_run(run / "tuned.trec")) == 32
    assert (run / "translations.txt").read_text().count("\nH-") == 32
    again = recipe(*arguments)
    assert again.returncode == 0 and "took" not in again.stderr
