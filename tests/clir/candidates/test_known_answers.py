"""Real decoders' and evaluators' files, with the answers that come with them."""

import json
import math

import pytest
from commands import mlcl, mlcl_error

from mlcl_plugins.api import read_forests
from mlcl_plugins.clir.candidates.lists import TOTAL, ReaderContext
from mlcl_plugins.clir.candidates.reading import read_candidates
from mlcl_plugins.clir.candidates.weights import Weights, moses_lines, read_weights
from mlcl_plugins.clir.forest.kbest import as_list, k_best
from mlcl_plugins.clir.forest.programme import edge_scores
from mlcl_plugins.clir.search.collection import read_qrels, read_queries, read_texts
from mlcl_plugins.clir.search.measures import per_query
from mlcl_plugins.clir.search.runs import read_run
from mlcl_plugins.files.reading import read_lines


@pytest.fixture
def formats(shared):
    return shared / "formats"


def read(path):
    reading = ReaderContext()
    return dict(read_candidates(path, reading)), reading.names


def scores_of(forest, names, weights):
    return edge_scores(forest, weights.array(names.features))


@pytest.mark.parametrize(
    ("name", "lines", "ids", "dense"),
    [
        ("old-colon.nbest", 300, 3, 15),
        ("old-colon-segments.nbest", 100, 1, 14),
        ("run1.nbest.gz", 1000, 5, 14),
        ("new-alignment.derived.nbest", 5, 1, 8),
        ("new-sparse.derived-no-total.nbest", 100, 1, 21),
    ],
)
def test_moses_nbest_sizes(formats, name, lines, ids, dense):
    forests, names = read(formats / "moses-nbest" / name)
    assert (sum(forest.num_edges for forest in forests.values()), len(forests)) == (lines, ids)
    assert sum(size for label, size in names.vectors.items() if "_" not in label) == dense
    assert not any("|" in word for word in names.words)


@pytest.mark.parametrize(
    ("name", "weights", "scale", "penalties"),
    [
        ("moses-nbest/new-alignment.derived.nbest", "weights/moses-new-alignment.ini", 1, {0: 500}),
        ("moses-nbest/run1.nbest.gz", "weights/moses-old.ini", 3.8, {0: 100, 3: 100}),
        ("cdec-kbest/lattice.kbest", "cdec-kbest/lattice.weights", 1, {}),
    ],
)
def test_totals_follow_from_the_weights(formats, name, weights, scale, penalties):
    forests, names = read(formats / name)
    for sentence, forest in forests.items():
        ours = scores_of(forest, names, read_weights([formats / weights]))
        printed = scores_of(forest, names, Weights({TOTAL: 1}))
        assert ours / scale - penalties.get(sentence, 0) == pytest.approx(printed, abs=1e-3)


def test_best_entries_of_nbest_lists(formats, inspect):
    lists, weights = formats / "moses-nbest", formats / "weights"
    (row,) = inspect(
        lists / "new-alignment.derived.nbest", "--weights", weights / "moses-new-alignment.ini"
    )
    assert row["score"] == pytest.approx(-49.8624, abs=1e-3)
    (row,) = inspect(
        lists / "new-sparse.derived-no-total.nbest",
        *("--weights", weights / "moses-sparse.ini", "--weights", weights / "moses.sparse-weights"),
    )
    assert (row["translation"], row["score"]) == ("Libyen der Sieg", pytest.approx(-3.63567, 1e-4))
    kbest = formats / "cdec-kbest"
    rows = inspect(kbest / "lattice.kbest", "--weights", kbest / "lattice.weights")
    assert [row["edges"] for row in rows] == [5, 4]
    assert [row["score"] for row in rows] == pytest.approx([-1.09359, 999.031], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "sizes", "score", "translation"),
    [
        ("hg_test.tiny", (2, 3, 2), -80.84, "X <s>"),
        ("hg_test.hg", (6, 8, 4), -2.84, "X A a B C c"),
        ("hg_test.hg_int", (2, 4, 4), 0.16, None),
        ("hg_test.hg_balanced", (9, 13, 16), 0, None),
        ("hg_test.tiny_lattice", (3, 4, 4), None, None),
        ("hg_test.lattice", (4, 8, 10), None, None),
        ("perro.json.gz", (10, 21, 16), 0, None),
        ("small.json.gz", (36, 86, 166), -3.00298, "there is a small house"),
        ("urdu.json.gz", (3450, 23174, pytest.approx(8.04909e22, 1e-5)), -96.4832, None),
    ],
)
def test_cdec_forests(formats, inspect, name, sizes, score, translation):
    path, answers = formats / "cdec-json" / name, formats / "cdec-json" / "answers"
    (row,) = inspect(path, *([] if score is None else ["--weights", answers / f"{name}.weights"]))
    assert (row["nodes"], row["edges"], row["derivations"]) == sizes
    assert row["score"] == pytest.approx(score or 0, abs=1e-3)
    assert row["translation"] == (translation or row["translation"])
    if score is not None:
        theirs = [float(line.split("|||")[-1]) for line in read_lines(answers / f"{name}.kbest")]
        forests, names = read(path)
        scores = scores_of(forests[0], names, read_weights([answers / f"{name}.weights"]))
        ours = k_best(forests[0], scores, len(theirs), unique=False).scores
        assert ours == pytest.approx(theirs, abs=1e-3)


def test_a_folder_of_cdec_forests(formats, inspect):
    folder = formats / "cdec-json" / "generated"
    rows = inspect(folder, "--weights", folder / "weights")
    sizes = [(row["id"], row["nodes"], row["edges"], row["derivations"]) for row in rows]
    assert sizes == [(0, 21, 269, 915359), (4, 146, 686, 5391094677)]
    assert [row["score"] for row in rows] == pytest.approx([7.43339, 31.745], abs=1e-3)


def test_a_binary_cdec_forest_is_refused(formats):
    message = mlcl_error("clir", "inspect", formats / "cdec-json" / "small.bin.gz")
    assert "Boost" in message and "k-best" in message


def test_moses_hypergraph(formats, inspect):
    folder = formats / "moses-hypergraph"
    files = [folder / "dense.weights", folder / "sparse.weights"]
    assert [len(read_weights([path]).values) for path in files] == [30, 306]
    (row,) = inspect(folder / "hg.gz", "--weights", files[0], "--weights", files[1])
    assert (row["nodes"], row["edges"], row["derivations"]) == (1248, 4032, 8_314_986_957)
    assert row["score"] == pytest.approx(-9.12799, abs=1e-3)
    text, *features = [
        line.split("=", 1)[1]
        for line in read_lines(folder / "expected.txt")
        if line.startswith("STD")
    ]
    assert row["translation"] == text.strip()
    assert inspect(folder / "hg.gz", "--weights", files[0])[0]["score"] == pytest.approx(
        -9.39943, 1e-4
    )

    forests, names = read(folder / "hg.gz")
    scores = scores_of(forests[0], names, read_weights(files))
    best = as_list(forests[0], k_best(forests[0], scores, 1))
    ours = dict(zip(best.feature_ids.tolist(), best.feature_values.tolist(), strict=True))
    for name, _, value in (feature.rpartition("=") for feature in features if "=" in feature):
        assert ours.get(names.features.get(name), 0) == pytest.approx(float(value), abs=2e-3)


@pytest.mark.parametrize(
    ("name", "arcs", "paths"),
    [
        ("cdec-compound-logscores", 159, [1, 16, 8, 8, 96]),
        ("cdec-featuredict", 7, [3, 3]),
        ("moses-factors", 41, [9, 72, 80, 2]),
        ("moses-probs", 426, [2, 2, 1, 2, 4, 4, 4, 1, 1, 2]),
        ("joshua", 9 + 1, [3, 1, 3, 1]),  # its plain line is one edge
    ],
)
def test_lattices(formats, inspect, name, arcs, paths):
    rows = inspect(formats / "plf" / f"{name}.plf")
    assert (sum(row["edges"] for row in rows), [row["derivations"] for row in rows]) == (
        arcs,
        paths,
    )


def test_fisher_lattices(formats, inspect):
    rows = inspect(formats / "plf" / "fisher_dev.first300.plf")
    assert (len(rows), sum(row["edges"] for row in rows)) == (300, 4646)
    assert (rows[0]["derivations"], rows[0]["translation"]) == (5, "tarde")
    assert rows[0]["score"] == pytest.approx(-0.823196)
    assert (rows[162]["id"], rows[162]["translation"]) == (162, "")


def test_fairseq_output(formats, write):
    path = formats / "fairseq-generate" / "docs-interactive.txt"
    ((text, score),) = next(read_forests(path)).best()
    assert text == "Machine translation is hard to influence ."
    assert score == pytest.approx(-1.53333 * math.log(2), abs=1e-4)
    for feature, value in (("log_probability", -10.6282), ("length", 10)):
        forest = next(read_forests(path, weights=[write("w", f"{feature} 1")]))
        assert forest.best()[0][1] == pytest.approx(value, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("cdec-dtrain.weights", 12),
        ("cdec-trained.weights", 40),
        ("cdec-utils.weights", 7),
        ("moses-old.ini", 14),
        ("moses-new.weight.ini", 15),
        ("moses-new-alignment.ini", 8),
        ("moses-sparse.ini", 22),
        ("moses.sparse-weights", 106),
    ],
)
def test_weight_files(formats, write, name, count):
    path = formats / "weights" / name
    weights = read_weights([path])
    assert len(weights.values) == count
    if name.endswith(".ini"):
        doubled = Weights({k: 2 * v for k, v in weights.values.items()}, weights.vectors)
        lines, _ = moses_lines(doubled, path)
        assert read_weights([write("new.ini", *lines)]).values == doubled.values
        changed = [old for old, new in zip(read_lines(path), lines, strict=True) if old != new]
        assert sum(len(line.split("=")[-1].split()) for line in changed) == count


def test_trec_eval(formats):
    trec = formats / "trec"
    run, qrels = read_run(trec / "results.test"), read_qrels(trec / "qrels.test")
    relevant = {(q, d) for q in qrels for d, grade in qrels[q].items() if grade >= 1}
    retrieved = {(q, d) for q in run for d in run[q]}
    assert (len(retrieved), len(relevant), len(retrieved & relevant)) == (1500, 561, 131)
    assert per_query({"301": qrels["301"]}, run)["map"][0] == pytest.approx(0.032425, abs=1e-6)
    more = {"P_10": 0.3, "recip_rank": 0.4064, "ndcg_cut_10": 0.3016, "nDCG@10": 0.3016}
    for name, expected in (
        ("qrels.test", {"map": 0.1785, "ndcg": 0.4021} | more),
        ("qrels.rel_level", {"map": 0.1774, "ndcg": 0.3894}),
    ):
        options = [f"--measure={measure}" for measure in expected]
        printed = mlcl("clir", "evaluate", trec / name, trec / "results.test", "--json", *options)
        (result,) = json.loads(printed.stdout).values()
        assert result == pytest.approx(expected | {"queries": 3}, abs=5e-5)


def test_beir(formats):
    beir = formats / "beir"
    assert len(list(read_texts(beir / "anserini-nfcorpus.corpus.jsonl", titles=True))) == 2
    assert len(read_queries(beir / "queries.jsonl")) == 3
    assert sorted(read_qrels(beir / "qrels.tsv")["PLAIN-2"].values()) == [1] * 12 + [2] * 7


def test_converters(shared, tmp_path, monkeypatch):
    import multi30k
    import xquad

    from mlcl_plugins.clir.search.collection import read_collection

    found = {}
    for module in (multi30k, xquad):
        name = module.__name__
        arguments = ["--source", shared / "data" / name, "--out", tmp_path / name]
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        module.main()
        collection = read_collection(tmp_path / name)
        grades = {tuple(sorted(g.values())) for q in collection.splits.values() for g in q.values()}
        found[name] = len(read_lines(collection.corpus)), len(collection.queries), grades
    assert found == {"multi30k": (30014, 3014, {(1,)}), "xquad": (240, 1190, {(1, 1, 1, 1, 2)})}
