"""Weights for decoders, and queries for engines."""

import json

import pytest
import tantivy
from clir_search import LISTWISE, map_of
from commands import mlcl, mlcl_error

from mlcl_plugins.api import evaluate_runs, read_forests
from mlcl_plugins.clir.search.collection import read_collection, read_texts
from mlcl_plugins.clir.search.engines import engine_query, lucene_query
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import Rescorer
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.workflows.clir.search.loading import load_model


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
    def export(*options):
        return mlcl("clir", "export", tuned.ramp, "--format", *options)

    plain = export("moses")
    assert "~" not in plain.stdout and "--pair-prefix" in plain.stderr
    moses = dict(map(str.split, export("moses", "--pair-prefix", "WT_").stdout.splitlines()[1:]))
    cdec = dict(map(str.split, export("cdec").stdout.splitlines()))
    assert float(moses["WT_mutt~nut="]) == float(cdec["LT:mutt:nut"]) > 0
    assert not any(name.endswith("~=") for name in moses)  # no decoder links a word to nothing


def as_moses_reads(ini):
    """# starts a comment anywhere in the ini, but only a whole line in its one weight file."""
    sections = {}
    for line in filter(None, (line.split("#")[0].strip() for line in read_lines(ini))):
        if line.startswith("["):
            lines = sections.setdefault(line.strip("[]"), [])
        else:
            lines.append(line)
    (sparse,) = sections["weight-file"]
    named = [line.replace("= ", " ") for line in sections["weight"]] + read_lines(sparse)
    return {name: float(value) for name, value in map(str.split, named)}


def test_decoders_score_aligned_words_as_we_do(tmp_path, tiny, tools, write):
    entries = {"cat": -1, "c#": -3, "a=b;": -2, "~": -2}
    lines = [f"0 ||| {w} ||| LM0= {lm} ||| {lm} ||| 0-0" for w, lm in entries.items()]
    write("old.sparse", "pl_1,1 0.5")
    template = write("moses.ini", "[weight-file]", "old.sparse", "[weight]", "LM0= 1 #tuned")

    def prepare(*arguments):
        for split in ("train", "dev", "test"):
            write(f"t/{split}.candidates", *lines)
        return mlcl(*arguments)

    documents = {"a": "c# a=b; ~", "b": "cat", "c": "other"}
    tiny(documents, ["x"], "--weights", template, "--pretokenized", run=prepare)
    tools.binarise(tmp_path / "data")
    model = tools.train(tmp_path / "data", tmp_path / "model", *LISTWISE, "--max-epoch", 1)
    data = PreparedData(tmp_path / "data")
    rescorer = Rescorer(load_model(model), data.index, data.names)
    ours = dict(rescorer.translations(data.split("dev").query(0, grown=False), 4))

    export = ["clir", "export", model, "--out", tmp_path / "new/moses.ini", "--format"]
    moses = [*export, "moses", "--pair-prefix", "WT_"]
    assert "--sparse-out" in mlcl_error(*moses)
    for options in ([], ["--template", template]):
        said = mlcl(*moses, *options, "--sparse-out", tmp_path / "sparse").stderr
        weights = as_moses_reads(tmp_path / "new/moses.ini")
        theirs = {w: weights["LM0"] * lm + weights[f"WT_frage~{w}"] for w, lm in entries.items()}
        assert theirs == pytest.approx(ours) and weights["pl_1,1"] == 0.5
        assert "will differ" not in said

    mlcl(*export, "cdec")
    weights = {n: float(w) for n, w in map(str.split, read_lines(tmp_path / "new/moses.ini"))}
    assert weights["LM0"] * -2 + weights["LT:frage:a_b_"] == pytest.approx(ours["a=b;"])
    assert weights["LM0"] * -2 + weights["LT:frage:~"] == pytest.approx(ours["~"])


@pytest.mark.parametrize(("links", "exported"), [("", 0), ("||| 0-0 1-0", 4)])
def test_pairs_that_a_decoder_counts_otherwise_are_told(
    tmp_path, tiny, tools, write, links, exported
):
    def prepare(*arguments):
        for split in ("train", "dev", "test"):
            lines = (f"0 ||| {word} ||| LM0= -1 ||| -1 {links}" for word in ("cat", "dog"))
            write(f"t/{split}.candidates", *lines)
        return mlcl(*arguments)

    options = ["--weights", write("w", "LM0 1"), "--pretokenized"]
    tiny({"a": "dog", "b": "cat"}, ["x"], *options, sources=["ein hund"], run=prepare)
    tools.binarise(tmp_path / "data")
    model = tools.train(tmp_path / "data", tmp_path / "model", *LISTWISE, "--max-epoch", 1)
    printed = mlcl("clir", "export", model, "--format", "cdec")
    assert printed.stdout.count("LT:") == exported and "scores will differ" in printed.stderr
    assert ("4 of 4 word-pair weights are left out" in printed.stderr) == (not exported)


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
    assert engine_query([], "f") == {"match_none": {}}


def test_an_engine_takes_the_empty_query_and_the_longest(capsys):
    find = engine([("a", "nothing"), ("b", "w0")], "default")
    assert lucene_query([], None) and find(lucene_query([], "body")) == {}
    words = [(f"w{n}", 2000.0 - n) for n in range(1025)]
    assert lucene_query(words[:-1], None).count("^") == 1024 and not capsys.readouterr().err
    assert lucene_query(words, None) == lucene_query(words[:-1], None)
    assert "keeps its 1,024 strongest" in capsys.readouterr().err
    assert len(engine_query(words, "f")["bool"]["should"]) == 1024
