"""Weights for decoders, and queries for engines."""

import json

import pytest
import tantivy
from clir_search import map_of
from commands import mlcl

from mlcl_plugins.api import evaluate_runs, read_forests
from mlcl_plugins.clir.search.collection import read_collection, read_texts
from mlcl_plugins.clir.search.engines import elasticsearch_query, lucene_query


def test_exported_weights_make_a_decoder_choose_as_we_do(tmp_path, tiny, tools, write):
    """Rescoring the list with the exported file stands in for the decoder."""
    lines = ["0 ||| cat ||| LM0= -1 TM= -2 -1 ||| -4", "0 ||| dog ||| LM0= -3 TM= -1 -1 ||| -5"]
    template = write("moses.ini", "[feature]", "KENLM", "[weight]", "LM0= 1", "TM= 1 1")

    def prepare(*arguments):
        for split in ("train", "dev", "test"):
            write(f"t/{split}.candidates", *lines)
        return mlcl(*arguments)

    tiny({"a": "dog", "b": "cat"}, ["x"], "--weights", template, "--no-pairs", run=prepare)
    tools.binarise(tmp_path / "data")
    options = ["--criterion", "structured_svm", "--loss", "svm", "--max-epoch", 3, "--lr", 3]
    model = tools.train(tmp_path / "data", tmp_path / "model", *options)
    for options in (["cdec"], ["moses"], ["moses", "--template", template]):
        mlcl("clir", "export", model, "--out", tmp_path / "new", "--format", *options)
        best = [
            next(read_forests(tmp_path / "t/dev.candidates", weights=[weights])).best()[0][0]
            for weights in (template, tmp_path / "new")
        ]
        assert best == ["cat", "dog"]
    assert (tmp_path / "new").read_text().startswith("[feature]\nKENLM\n[weight]\nLM0= ")


def test_word_pairs_are_exported_under_the_decoders_name(tuned):
    plain = mlcl("clir", "export", tuned.ramp, "--format", "cdec")
    assert "~" not in plain.stdout and "--pair-prefix" in plain.stderr
    named = mlcl("clir", "export", tuned.ramp, "--format", "cdec", "--pair-prefix", "WT_").stdout
    assert float(dict(map(str.split, named.splitlines()))["WT_mutt~nut"]) > 0


def engine(documents, tokenizer):
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("id", stored=True, tokenizer_name="raw")
    schema.add_text_field("body", tokenizer_name=tokenizer)
    index = tantivy.Index(schema.build())
    writer = index.writer(num_threads=1)
    for key, text in documents:
        writer.add_document(tantivy.Document(id=key, body=text))
    writer.commit()
    index.reload()
    searcher = index.searcher()
    return lambda query: {
        searcher.doc(address)["id"][0]: score
        for score, address in searcher.search(index.parse_query(query, ["id"]), 1000).hits
    }


def test_exported_queries_work_in_an_engine_with_its_own_stemmer(shop, tuned, tmp_path):
    export = ["clir", "export", tuned.listwise, "--data", shop.data, "--field", "body", "--format"]
    queries = dict(line.split("\t") for line in mlcl(*export, "lucene").stdout.splitlines())
    assert "body:heavy^" in "".join(queries.values())  # not its stem, heavi
    corpus = read_texts(shop.collection / "corpus.jsonl", titles=True)
    find = engine([(key, text) for _, key, text in corpus], "en_stem")
    qrels = read_collection(shop.collection).splits["test"]
    theirs = evaluate_runs(qrels, {"run": {key: find(text) for key, text in queries.items()}})
    assert theirs["run"]["map"] == pytest.approx(
        map_of(shop, tmp_path, "--model", tuned.listwise), 0.03
    )

    for line in mlcl(*export, "elasticsearch", "--max-terms", 2).stdout.splitlines():
        record = json.loads(line)
        clauses = [clause["match"]["body"] for clause in record["query"]["bool"]["should"]]
        spelled = [f"body:{clause['query']}^{clause['boost']:g}" for clause in clauses]
        assert spelled == queries[record["id"]].split()[:2]


def test_query_text_stays_text():
    words = ["OR", "a:b", 'say"', "back\\", "*", "-x", "(", "[1", "/re/", "x^9", "c++"]
    find = engine([(word, word) for word in words], "raw")
    for word in words:
        assert list(find(lucene_query([(word, 2e-05)], "body"))) == [word]
    assert json.loads(elasticsearch_query("q", [], "f"))["query"] == {"match_none": {}}
