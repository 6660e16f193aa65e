"""Analysis, search, collections, measures and fusion."""

import json
import math
import random

import bm25s
import ir_measures
import numpy as np
import pytest
from commands import mlcl, mlcl_error
from scipy.stats import permutation_test

from mlcl_plugins.api import Retriever, evaluate_runs
from mlcl_plugins.clir.search.collection import read_collection, read_qrels, read_queries
from mlcl_plugins.clir.search.index import Index, build_index
from mlcl_plugins.clir.search.measures import per_query, randomisation_test
from mlcl_plugins.clir.search.runs import read_run, run_lines
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.analyser import Analyser, split_sentences


def search(tmp_path, *options):
    mlcl("clir", "search", tmp_path / "data", "--out", tmp_path / "run", *options)
    return read_run(tmp_path / "run")


@pytest.mark.parametrize(
    ("analyser", "text", "terms"),
    [
        (Analyser("en").with_usual_stopwords(), "The Dogs' running_fast!", "dog run fast"),
        (Analyser("de-AT"), "Ha\u0308user", "haus"),
        (Analyser("zh"), "我 爱\u3000ＮＬＰ", "我 爱 nlp"),
        (Analyser("zh"), "今天天气很好。", "今天天气 很 好"),
        (Analyser("en"), "我爱北京", "我 爱 北京"),
        (Analyser("ja"), "半導体装置の製造方法", "半導体 装置 の 製造 方法"),
        (Analyser("hi"), "किताब", "किताब"),
        (Analyser("zh", pretokenized=True), "我爱 C++ Dogs", "我爱 C++ Dogs"),
    ],
)
def test_analysis(analyser, text, terms):
    assert analyser.terms(text) == terms.split()


def test_sentences():
    text = "Dr. Ott kommt z. B. heute. Gut!\r\n好。是"
    assert split_sentences(text) == ["Dr. Ott kommt z. B. heute.", "Gut!", "好。", "是"]


def test_search_agrees_with_bm25s_across_chunks(tmp_path, write, monkeypatch):
    monkeypatch.setattr("mlcl_plugins.clir.search.index._CHUNK_DOCUMENTS", 7)
    rng = random.Random(0)
    texts = [
        [f"w{int(rng.paretovariate(0.7))}" for _ in range(rng.randint(1, 30))] for _ in range(60)
    ]
    corpus = write("corpus", *(f"d{n}\t{' '.join(words)}" for n, words in enumerate(texts)))
    build_index(corpus, tmp_path / "index", Analyser())
    index, peer = Index(tmp_path / "index"), bm25s.BM25(k1=1.2, b=0.75, method="lucene")
    peer.index(texts, show_progress=False)
    for words in texts[:20]:
        theirs = peer.get_scores(words)
        documents, scores = index.search(index.query(" ".join(words)), 10)
        assert scores == pytest.approx(theirs[documents], rel=1e-5)
        assert scores == pytest.approx(np.sort(theirs[theirs > 0])[::-1][:10], rel=1e-5)
    assert index.find(["d59", "d5", "d590", ""]).tolist() == [59, 5, -1, -1]


def test_ties_fall_as_in_trec_eval_for_tuning_and_evaluation(tmp_path, tiny):
    tiny({"c": "dog", "b": "dog", "x": "cat", "y": "cat"}, ["dog"], qrels=["q0 0 b 1"])
    run = search(tmp_path)
    assert list(run["q0"]) == ["c", "b"]
    assert run["q0"]["b"] == pytest.approx(math.log(2) / 2.2)  # in half the documents: positive
    assert evaluate_runs({"q0": {"b": 1}}, {"run": run})["run"]["map"] == 0.5
    data = PreparedData(tmp_path / "data")
    ranking = data.index.search(data.index.query("dog"), 10)
    assert data.split("dev").judged[0].measure(ranking)["map"] == 0.5
    assert list(search(tmp_path, "--depth", 1)["q0"]) == ["c"]


def test_empty_things_are_counted_and_shift_nothing(tmp_path, tiny):
    result = tiny({"a": "dog", "b": "", "c d": "cat"}, ["unseen", "", "cat"])
    assert "1 document(s) have no words" in result.stderr
    assert "1 of 3 sentences have no translation" in result.stderr
    assert {q: list(found) for q, found in search(tmp_path, "--depth", 99).items()} == {
        "q2": ["c%20d"]
    }
    assert Retriever(tmp_path / "data").search("x", translation="") == []


def test_self_matches_are_dropped_on_request(tmp_path, tiny, write):
    tiny({"q0": "dog dog", "a": "dog cat"}, ["dog"])
    assert list(search(tmp_path)["q0"]) == ["q0", "a"]
    arguments = ["clir", "evaluate", write("qrels", "q0 0 a 1"), tmp_path / "run", "--json"]
    for options, expected in (([], 0.5), (["--drop-self-matches"], 1)):
        assert (
            json.loads(mlcl(*arguments, *options).stdout)[str(tmp_path / "run")]["map"] == expected
        )
    tiny({"q0": "dog dog", "a": "dog cat"}, ["dog"], "--drop-self-matches")
    assert list(search(tmp_path)["q0"]) == ["a"]


def test_omega_is_chosen_by_the_oracle(tmp_path, tiny):
    """The grade 2 document is long, so `right` must outweigh the grade 1 document's `wrong`."""
    documents = {"best": "right " + "filler " * 9, "fair": "wrong", "other": "thing"}
    tiny(documents, ["((('wrong',-1,1),('right',-2,1),),)"], qrels=["q0 0 best 2", "q0 0 fair 1"])
    assert PreparedData(tmp_path / "data").proxy.omega[1] > 0.5


@pytest.mark.parametrize("seed", range(5))
def test_measures_agree_with_pytrec_eval(seed):
    rng = random.Random(seed)
    documents = [f"d{n}" for n in range(30)] + ["é", "Z"]
    qrels = {f"q{q}": {d: rng.randint(-1, 3) for d in rng.sample(documents, 4)} for q in range(20)}
    run = {q: {d: float(rng.randint(0, 5)) for d in rng.sample(documents, 20)} for q in qrels}
    ours = per_query(qrels, run)
    for name, measure in (("map", ir_measures.AP), ("ndcg", ir_measures.nDCG)):
        theirs = {m.query_id: m.value for m in ir_measures.iter_calc([measure], qrels, run)}
        assert ours[name] == pytest.approx([theirs[query] for query in qrels])


@pytest.mark.parametrize("size", [9, 16])
def test_randomisation_agrees_with_scipy(size):
    first, second = np.random.default_rng(size).random((2, size))
    exact = permutation_test(
        (second - first,), np.mean, permutation_type="samples", n_resamples=np.inf, vectorized=True
    )
    assert randomisation_test(first, second) == pytest.approx(exact.pvalue, abs=0.015)
    assert randomisation_test(first, first) == 1


def test_an_absent_query_scores_zero(write):
    run = write("run", "1 Q0 a 1 2.0 x", "3 Q0 a 1 2.0 x")
    result = mlcl("clir", "evaluate", write("qrels", "1 0 a 1", "2 0 b 1"), run, run, "--json")
    assert json.loads(result.stdout) == {str(run): {"map": 0.5, "ndcg": 0.5, "queries": 2}}
    assert "1 of 2 judged queries have no result" in result.stderr
    assert "1 queries have no judgement" in result.stderr


def test_close_scores_survive_a_run_file(write):
    scores = {"a": 1.000000002, "b": 1.000000001}
    run = read_run(write("run", *run_lines([("q", scores.items())])))
    assert run == {"q": scores}
    assert per_query({"q": {"a": 1}}, run)["map"] == [1]


@pytest.mark.parametrize(
    "lines",
    [
        ["007 0 NA 2", "007\tQ0\t1e3\t0", "", "007 0 NA 2"],
        ["007 NA 2", "007  1e3 0"],
        ["007\tNA\t2.0", "007\t1e3\t0"],
        ["Judgements", "Doc ID;Relevance;Query ID;Note", '"NA";2,0;007;"a;b"', ";;;", "1e3;0;007;"],
        ["query-id\tcorpus-id\tscore\tnote", "007\tNA\t2\t1", "007\t1e3\t0\t1"],
        ['{"qid": "007", "docid": "NA", "rel": 2}', '{"qid": "007", "docid": "1e3", "rel": 0}'],
    ],
)
def test_judgements_however_saved(write, lines):
    assert read_qrels(write("qrels", *lines)) == {"007": {"NA": 2, "1e3": 0}}


@pytest.mark.parametrize(
    "lines",
    [
        ["# a comment", "007 Q0 NA 1 2.5 score", ""],
        ['"007"\t"Q0"\t"NA"\t"1"\t"2,5"\t"tag"'],
        ["qid,Q0,docno,rank,score,tag", "007,Q0,NA,1,2.5,tag"],
        ["Score;Doc ID;Query ID", "2,5;NA;007"],
    ],
)
def test_runs_however_saved(write, lines):
    assert read_run(write("run", *lines)) == {"007": {"NA": 2.5}}


@pytest.mark.parametrize(
    ("reader", "lines", "says"),
    [
        (read_qrels, ["1 0 a 1", "1 0 a 2"], "f:2: 'a' has grade 1"),
        (read_qrels, ["1 0 a 1", "1 0 b"], "f:2: 3 field"),
        (read_qrels, ["1 0 a 1", "1 0 b yes"], "f:2: the grade 'yes'"),
        (read_qrels, ["1 0 a 0.5"], "f:1: the grade '0.5' is not whole"),
        (read_run, ["1 Q0 a 1 1 x", "1 Q0 a 2 0 x"], "f:2: 'a' is listed twice"),
        (read_run, ["1 Q0 a 1 nan x"], "f:1: the score 'nan'"),
        (read_run, ["1 0 a 1"], "f:1: 4 field"),
        (read_queries, ["1\ta", "1\tb"], "f:2: the id '1' has another text"),
        (read_queries, ["x" * 600 + "\ta"], "f:1: the id .* too long"),
    ],
)
def test_malformed_retrieval_files(write, reader, lines, says):
    with pytest.raises(InputError, match=says):
        reader(write("f", *lines))


def test_ids_that_match_nothing(tmp_path, tiny, write):
    assert "Use the same ids" in tiny({"a": "x"}, ["x"], qrels=["q0 0 b 1"], run=mlcl_error)
    assert "Use the same ids" in tiny({"a": "x"}, ["x"], qrels=["q9 0 a 1"], run=mlcl_error)
    message = mlcl_error("clir", "evaluate", write("q", "1 0 a 1"), write("r", "2 Q0 a 1 1 x"))
    assert "no query id, such as '2'" in message
    assert "is unknown" in mlcl_error(
        "clir", "evaluate", tmp_path / "q", write("r", "1 Q0 a 1 1 x"), "--measure", "best"
    )


@pytest.mark.parametrize(
    ("name", "lines", "says"),
    [
        ("t/dev.candidates", ["x"], "has 1 sentences, but"),
        ("t/dev.candidates", ["x", "x", "x"], "has only 2 lines"),
        ("t/dev.ids", ["q0", "q1", "q0"], "dev.ids:3: query 'q0' appeared"),
        ("t/dev.ids", ["7", "8"], "no id is that of a dev query"),
        ("t/dev.source", ["one"], "unequal line counts"),
        (
            "c/corpus.jsonl",
            [json.dumps({"_id": key, "text": "x"}) for key in "aba"],
            "corpus.jsonl:3: the id 'a' is taken",
        ),
    ],
)
def test_a_failed_prepare_loses_nothing(tmp_path, tiny, write, name, lines, says):
    tiny({"a": "x"}, ["x", "x"])
    before = search(tmp_path)
    write(name, *lines)
    folders = [tmp_path / "c", "--candidates", tmp_path / "t", "--out", tmp_path / "data"]
    assert says in mlcl_error("clir", "prepare", *folders)
    assert search(tmp_path) == before


def test_one_qrels_file_is_split_by_query_text(tmp_path, write):
    write("c/corpus.tsv", "d\ttext")
    write("c/queries.tsv", *(f"q{n}\t{'Text' if n % 2 else 'text '} {n // 2}" for n in range(40)))
    write("c/qrels.txt", *(f"q{n} 0 d 1" for n in range(40)))
    splits = read_collection(tmp_path / "c").splits
    texts = {name: {int(query[1:]) // 2 for query in qrels} for name, qrels in splits.items()}
    assert {name: len(own) for name, own in texts.items()} == {"train": 12, "dev": 4, "test": 4}
    assert len(set().union(*texts.values())) == 20


def test_fusion_weights_are_chosen_on_dev(tmp_path, write):
    """Each system puts its own wrong document first and `good` second."""

    def run(name, query, wrong, other):
        scores = {wrong: 10, "good": 8.5, other: 0}
        scale = 100 if wrong == "x" else 1
        return write(name, *(f"{query} Q0 {d} 0 {s * scale} t" for d, s in scores.items()))

    first = ["--run", run("1d", "dev", "x", "y"), run("1t", "test", "x", "y")]
    second = ["--run", run("2d", "dev", "y", "x"), run("2t", "test", "y", "x")]
    qrels = write("qrels", "dev 0 good 1")
    mlcl("clir", "fuse", *first, *second, "--qrels", qrels, "--out", tmp_path / "fused")
    expected = {"good": 0.85, "x": 0.8, "y": 0.2}
    assert read_run(tmp_path / "fused") == {"test": pytest.approx(expected)}
