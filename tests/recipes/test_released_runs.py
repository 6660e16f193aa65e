"""RUNs that earlier releases wrote are picked up, here by calling the recipes from Python.

run-1.tar.xz holds what 0.3.0 made of these settings. To keep it small, its calibrator had 8
dimensions and 2 filters, and its logs are cut down to their commands.
"""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from released_run import RELEASED_DIALOG, enter_released_runs

from mlcl_plugins.api import InputError, Responder, Retriever
from mlcl_plugins.clir.search.collection import read_queries
from mlcl_plugins.clir.search.runs import read_run
from mlcl_plugins.workflows.recipes import clir, run_recipe
from mlcl_plugins.workflows.recipes.settings import SearchSettings
from mlcl_plugins.workflows.runner.jobs import Jobs

# The first step that is redone, when every model stays. It now keeps a response's line breaks.
ONLY_ANSWERS = "[respond-plain] again, since this version of mlcl does it differently"
CLIR = SearchSettings(
    Path("shop/collection"),
    query_lang=["de"],
    parallel=[(Path("shop/parallel.de"), Path("shop/parallel.en"))],
    mix=False,
    loss=["svm"],
    epochs=2,
)


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    enter_released_runs(tmp_path, monkeypatch)


@pytest.fixture
def first_redone(monkeypatch, capsys):
    """What the recipe says of the first old step that it would run, where it is then stopped."""
    do = Jobs.do

    def stop(jobs, step):
        if step.name != "index":  # which 0.3.0 did not have
            raise InputError("stopped")
        do(jobs, step)

    def line(settings, run=None):
        monkeypatch.setattr(Jobs, "do", stop)
        try:
            run_recipe(settings, Path(run or settings.recipe))
        except InputError as error:
            assert str(error) == "stopped"
            return capsys.readouterr().err.splitlines()[-1]
        return None

    return line


def as_of_the_first_release(run):
    """It kept no inventories, and named no text version."""
    for path in Path(run).glob(".stages/*.files"):
        path.unlink()
    manifest = {"kind": "recipe results", "format_version": 1, "family": run}
    Path(run, "mlcl.json").write_text(json.dumps(manifest))


def test_nothing_is_trained_again_and_the_models_open(first_redone):
    assert first_redone(RELEASED_DIALOG) == ONLY_ANSWERS and first_redone(CLIR) is None
    query = Path("dialog/data/test.raw.query").read_text().splitlines()[0]
    ((best,),) = Responder("dialog/model/checkpoint_best.pt").nbest([query], 1)
    assert best.text == Path("dialog/responses/model.txt").read_text().splitlines()[0]
    key, ranking = next(iter(read_run("clir/tuned.trec").items()))
    text = read_queries("shop/collection/queries.jsonl")[key]
    assert Retriever("clir/bundle").search(text, depth=1)[0][0] == next(iter(ranking))


def test_run_and_its_inputs_may_have_moved(first_redone):
    for name in ("dialog", "pairs.tsv"):
        Path(name).rename(f"my {name}")
    assert (
        first_redone(replace(RELEASED_DIALOG, pairs=Path("my pairs.tsv")), "my dialog")
        == ONLY_ANSWERS
    )


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        (replace(RELEASED_DIALOG, max_length=50), "[prepare] again, since --max-length was 30"),
        (replace(RELEASED_DIALOG, test_size=5), "[prepare] again, since --test-size was 1000"),
        (
            replace(RELEASED_DIALOG, keep_case=True),
            "[prepare] again, since --keep-case was not set",
        ),
        (replace(RELEASED_DIALOG, subset=None), "[weights] again, since --subset was 8"),
        (replace(RELEASED_DIALOG, train_options=()), "[warm] again, since --num-keywords was 4"),
        (
            replace(CLIR, mix=None),
            "[lattices] again, since this version of mlcl does it differently",
        ),
        (replace(CLIR, bm25_b=0.5), "[prepare] again, since --bm25-b was 0.75"),
        (replace(CLIR, epochs=3), "[svm-frozen] again, since --max-epoch was 2"),
    ],
)
def test_a_changed_option_is_noticed(first_redone, settings, told):
    assert first_redone(settings) == told


def test_a_changed_input_is_noticed(first_redone):
    for path in map(Path, ("pairs.tsv", "shop/parallel.en")):
        path.write_text(path.read_text().replace("e", "a"))
    assert first_redone(RELEASED_DIALOG) == "[prepare] again, since its input has changed"
    assert first_redone(CLIR) == "[lattices] again, since its input has changed"


def test_what_is_redone_keeps_the_earlier_result_and_later_steps_follow(capsys):
    answers = Path("dialog/responses/model.txt").read_text()
    run_recipe(replace(RELEASED_DIALOG, rollouts=1), Path("dialog"))
    told = capsys.readouterr().err
    redone = ["weights", "model", "respond-plain", "respond-model", "report"]
    assert re.findall(r"\[(\S+)\] took", told) == redone
    assert "[model] again, since the result of weights has changed" in told
    assert {"1-weights", "1-model", "1-report.html"} < set(os.listdir("dialog/replaced"))
    assert Path("dialog/replaced/1-model.txt").read_text() == answers
    assert Path("dialog/commands.sh").read_text().count("\nfairseq-train dialog/data ") == 1


def test_a_training_that_was_cut_short_resumes(capsys):
    Path("dialog/.stages/plain.done").unlink()
    before = Path("dialog/plain/checkpoint_last.pt").read_bytes()
    run_recipe(RELEASED_DIALOG, Path("dialog"))
    assert "[plain] took" in capsys.readouterr().err
    assert Path("dialog/plain/checkpoint_last.pt").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "step"),
    [
        (None, None),
        ("data/mlcl.json", "prepare"),
        ("data/train.query", "prepare"),
        ("weights/scores.npy", "weights"),
        ("model/checkpoint_best.pt", "model"),
    ],
)
def test_without_inventories_a_file_that_is_cut_still_shows(first_redone, name, step):
    as_of_the_first_release("dialog")
    if name:
        os.truncate(Path("dialog", name), Path("dialog", name).stat().st_size - 2)
    told = f"[{step}] again, since {name} is damaged" if name else ONLY_ANSWERS
    assert first_redone(RELEASED_DIALOG) == told


def test_retrieval_with_the_first_text_version_starts_again(first_redone):
    as_of_the_first_release("clir")
    assert first_redone(CLIR) == "[queries] again, since this version of mlcl does it differently"


def test_a_collections_own_unjudged_queries_are_a_log_whose_rare_words_must_go():
    def version():
        steps = clir.steps(CLIR, Path("clir"))
        return next(step.version for step in steps if step.name == "report")

    judged = version()
    Path("shop/collection/qrels.tsv").unlink()
    assert version() > judged
