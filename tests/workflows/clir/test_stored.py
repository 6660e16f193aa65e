"""Parser properties, files of earlier releases, and the recipe as a whole."""

import json
import random
import resource
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from commands import mlcl, mlcl_error

from mlcl_plugins.api import Retriever, read_forests
from mlcl_plugins.clir.candidates.weights import Weights, cdec_lines, moses_lines, read_weights
from mlcl_plugins.clir.search.collection import read_qrels
from mlcl_plugins.clir.search.runs import read_run, run_lines

ROOT = Path(__file__).parents[3]
FUZZ = runpy.run_path(str(ROOT / "benchmarks" / "fuzz_clir.py"))


@pytest.fixture
def version_1(tmp_path):
    """What the first release wrote for a collection of three words. Never regenerate it."""
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), tmp_path)
    return tmp_path


def token(rng):
    return "w" + "".join(rng.choices("abß中'\"\\,(){:=#;", k=rng.randint(0, 4))) + "x"


def as_nbest(entries):
    return [f"0 ||| {' '.join(words)} ||| f= {value} ||| 0" for words, value in entries]


def as_plf(entries):
    """The first arcs fan out to the entries, whose last arcs jump to the end."""
    end, columns = 1 + sum(len(words) for words, _ in entries), [[]]
    for words, value in entries:
        columns[0].append(("*EPS*", {"f": value}, len(columns)))
        columns += [[(word, 1)] for word in words[:-1]]
        columns.append([(words[-1], end - len(columns))])
    return [repr(tuple(map(tuple, columns)))]


def as_moses_hypergraph(entries):
    edges = [f"{' '.join(words)} ||| f={value} ||| 0" for words, value in entries]
    return ["# target ||| features ||| source-covered", f"1 {len(edges)}", len(edges), *edges]


def as_cdec_forest(entries):
    edges = [
        {"feats": ["f", v], "rule": f"[X] ||| s ||| {' '.join(words)}"} for words, v in entries
    ]
    return [json.dumps({"edges": edges, "node": {"in_edges": list(range(len(edges)))}}, indent=1)]


@pytest.mark.parametrize("writer", [as_nbest, as_plf, as_moses_hypergraph, as_cdec_forest])
def test_candidates_read_back_as_written(write, writer):
    for rng in map(random.Random, range(25)):
        entries = [
            ([f"n{n}", *(token(rng) for _ in range(rng.randint(0, 4)))], rng.uniform(-9, 9))
            for n in range(rng.randint(1, 5))
        ]
        (forest,) = read_forests(write("file", *writer(entries)), weights=[write("w", "f 1")])
        assert dict(forest.best(9)) == pytest.approx({" ".join(w): v for w, v in entries}, abs=1e-5)


def test_weights_runs_and_judgements_read_back_as_written(write):
    for rng in map(random.Random, range(25)):
        values = {token(rng): rng.gauss(0, 1) * 10 ** rng.randint(-12, 3) for _ in range(5)}
        for lines in (
            cdec_lines(values),
            moses_lines(Weights(values), None, sparse_apart=False)[0],
        ):
            assert read_weights([write("w", *lines)]).values == values
        query = token(rng)
        assert read_run(write("r", *run_lines([(query, values.items())]))) == {query: values}
        grades = {document: rng.randint(-1, 4) for document in values}
        for row in ("{} 0 {} {}", "{}\t{}\t{}"):
            lines = [row.format(query, *judgement) for judgement in grades.items()]
            assert read_qrels(write("q", *lines)) == {query: grades}


@pytest.mark.parametrize("name", FUZZ["TARGETS"])
def test_mutated_input_gives_a_result_or_our_own_error(tmp_path, name):
    accepted = {FUZZ["try_one"](name, seed, tmp_path / "input") for seed in range(150)}
    assert accepted == {True, False}


def test_files_of_version_1_still_open(version_1, inspect):
    retriever = Retriever(version_1 / "data", version_1 / "model.pt")
    assert [key for key, _ in retriever.search("Mutter")] == ["nut", "mother"]
    assert [key for key, _ in Retriever(version_1 / "data").search("Mutter")] == ["mother"]
    stored = mlcl("clir", "search", version_1 / "data", "--model", version_1 / "model.pt")
    assert stored.stdout.split()[:3] == ["q3", "Q0", "nut"]
    packed = version_1 / "dev.candidates"
    assert inspect(packed)[0]["derivations"] == 4


@pytest.mark.parametrize(
    "part", ["data", "data/index", "data/translator", "dev.candidates", "model.pt"]
)
def test_a_newer_version_is_refused(version_1, part):
    if part == "model.pt":
        state = torch.load(version_1 / part)
        state["task_state"]["format_version"] = 99
        torch.save(state, version_1 / part)
    else:
        manifest = version_1 / part / "mlcl.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    search = ["search", version_1 / "data", "--model", version_1 / "model.pt", "--query", "Mutter"]
    arguments = ["inspect", version_1 / part] if part == "dev.candidates" else search
    assert "format version 99" in mlcl_error("clir", *arguments)


@pytest.mark.parametrize("part", ["index/by_term.values", "valid.forests/symbols", "names.json"])
def test_a_file_cut_short_is_named(version_1, part):
    data = version_1 / "data"
    (data / part).write_bytes((data / part).read_bytes()[:-4])
    assert f"{part} is missing or damaged" in mlcl_error("clir", "search", data, "--split", "dev")


def test_a_full_disk_keeps_the_old_data(shop, tmp_path):
    data = shutil.copytree(shop.data, tmp_path / "data")
    before = mlcl("clir", "search", data).stdout
    arguments = ["clir", "prepare", shop.collection, "--candidates", shop.candidates, "--out", data]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in (100, 10_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            message = mlcl_error(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert "free space" in message
    assert list(tmp_path.iterdir()) == [data]
    assert mlcl("clir", "search", data).stdout == before


def test_outputs_never_replace_what_is_not_ours(shop, tmp_path, write):
    mine = write("folder/notes.txt", "mine").parent
    for arguments in (
        ["queries", shop.collection],
        ["lattices", shop.root / "queries", *shop.parallel],
        ["prepare", shop.collection, "--candidates", shop.candidates],
    ):
        assert "not a folder of" in mlcl_error("clir", *arguments, "--out", mine)
    mlcl("clir", "queries", shop.collection, "--out", tmp_path / "queries")
    translations = write("queries/dev.candidates", "mine")
    mlcl("clir", "queries", shop.collection, "--out", tmp_path / "queries")
    assert translations.read_text() == (mine / "notes.txt").read_text() == "mine\n"


def test_commands_without_a_model_load_neither_torch_nor_fairseq(shop, tmp_path):
    commands = [
        ["clir", "inspect", shop.candidates / "dev.candidates"],
        ["clir", "prepare", shop.collection, "--candidates", shop.candidates, "--out", tmp_path],
        ["clir", "search", tmp_path, "--query", "Mutter"],
    ]
    script = (
        "import json, sys; from mlcl_plugins.cli import main\n"
        "for words in json.loads(sys.argv[1]): main(words, standalone_mode=False)\n"
        "assert not {'torch', 'fairseq'} & set(sys.modules)"
    )
    arguments = json.dumps(commands, default=str)
    subprocess.run([sys.executable, "-c", script, arguments], check=True, capture_output=True)


def test_the_recipe_on_awkward_paths_and_again(shop, tmp_path):
    collection = shutil.copytree(shop.collection, tmp_path / "my $(collection)")
    run = tmp_path / "it's a run"

    def recipe():
        command = [
            *(Path(sys.executable).with_name("mlcl"), "recipe", "clir", collection, run),
            *(
                "--candidates",
                shop.candidates,
                "--query-lang=de",
                "--loss",
                "listwise",
                "--no-grow",
            ),
            *("--epochs", "4", "--", "--lr", "0.5"),
        ]
        finished = subprocess.run(command, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        return finished.stderr

    recipe()
    metrics = json.loads((run / "metrics.json").read_text())
    baseline, chosen = (metrics["systems"][n]["test"] for n in ("baseline", metrics["chosen"]))
    assert chosen["map"] > baseline["map"] + 0.2 and chosen["p_map"] < 0.05
    assert len(read_run(run / "tuned.trec")) == 32
    assert (run / "translations.txt").read_text().count("\nH-") == 32
    assert "took" not in recipe()
