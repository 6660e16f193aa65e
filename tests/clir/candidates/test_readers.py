"""Candidates and weights as they really come: odd but legal, malformed, or too large."""

import gzip
import json
import math

import pytest
from commands import mlcl, mlcl_error

from mlcl_plugins.api import read_forests
from mlcl_plugins.clir.candidates import hypergraphs
from mlcl_plugins.clir.candidates.lists import ReaderContext
from mlcl_plugins.clir.candidates.reading import read_candidates
from mlcl_plugins.clir.candidates.weights import Weights, cdec_lines, moses_lines, read_weights
from mlcl_plugins.clir.forest import packed
from mlcl_plugins.clir.tuning.pairs import Pairing, target_terms
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.analyser import Analyser

MOSES = "# target ||| features ||| source-covered"
CDEC = (
    '{"rules":[1,"[X] ||| a ||| b",2,"[X] ||| [X] c ||| d [1]"],"features":["f"],'
    '"edges":[{"tail":[],"feats":[0,-1],"rule":1}],"node":{"in_edges":[0]},'
    '"edges":[{"tail":[0],"feats":[0,-2],"rule":2}],"node":{"in_edges":[1]}}'
)
EQUIVALENT = {
    "nbest": ["0 ||| d b ||| f= -3 ||| -3"],
    "plf": ["((('d',{'f':-1},1),),(('b','f=-2',1),),)"],
    "cdec": [CDEC],
    "cdec, names last": [CDEC.replace('"features":["f"],', "")[:-1] + ',"features":["f"]}'],
    "moses": [MOSES, "2 2", "# node 0", "1", "b ||| f=-1 ||| 1", "1", "d [0] ||| f=-2 ||| 2"],
}
SAVINGS = {
    "utf-8": lambda text: text.encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "no last newline": lambda text: text.rstrip().encode(),
}


def summary(rows):
    return [(row["id"], row["translation"], pytest.approx(row["score"], abs=1e-5)) for row in rows]


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", EQUIVALENT)
def test_every_format_however_saved(tmp_path, inspect, kind, saving):
    (tmp_path / "file").write_bytes(SAVINGS[saving]("\n".join(EQUIVALENT[kind]) + "\n"))
    (tmp_path / "weights").write_bytes(SAVINGS[saving]("# tuned\nf 2\n"))
    rows = inspect(tmp_path / "file", "--weights", tmp_path / "weights")
    assert summary(rows) == [(0, "d b", -6)]


@pytest.mark.parametrize(
    ("features", "weights"),
    [
        ("lm: -3 -1", ["[weight-l]", "2", "10"]),
        ("LM0= -3 -1", ["[feature]", "KENLM a=b", "[weight]", "LM0= 2 10"]),
        ("LM0= -3 -1", ["LM0= 2", "LM0= 10"]),
        ("LM=-3 G=-1", ["[weight]", "LM= 2 # tuned", 'G= "10"']),
        ("LM=-3 a=b=-1 unweighted=7", ["LM\t2", "a=b 10", "absent 5"]),
        ("LM=-3,0 G=-1", ["name;value", "LM;2,0", "G;10"]),
        ("LM=-3 G=-1 Inf=0", ["LM,2", "G=10", "Inf -inf"]),
    ],
)
def test_feature_and_weight_styles(write, inspect, features, weights):
    rows = inspect(write("n", f"0 ||| a ||| {features} ||| 0"), "--weights", write("w", *weights))
    assert rows[0]["score"] == -16


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["0|||  |||  ||| -1", "", "3 ||| 7 | x ||| f=1"], [(0, "", -1), (3, "7 | x", 0)]),
        (["0 ||| a ||| ||| -1", "0 ||| b ||| ||| -1"], [(0, "a", -1)]),
        (["(((", "", "a ( b"], [(0, "(((", 0), (1, "", 0), (2, "a ( b", 0)]),
        (["un@@ believ@@ able", "▁two ▁wor ds"], [(0, "unbelievable", 0), (1, "two words", 0)]),
        (["one\rline", "two"], [(0, "one line", 0), (1, "two", 0)]),
        (
            [r"((('it\'s',-1,1),),(('*EPS*',-2,1),),((',', 0, 1)))", "()"],
            [(0, "it's ,", -3), (1, "", 0)],
        ),
        (["((('a',-1,2),),(('unreachable',5,1),),)"], [(0, "a", -1)]),
        (
            ['{"id": 1, "text": "b", "score": -2}', '{"id": 0, "text": "a"}'],
            [(0, "a", 0), (1, "b", -2)],
        ),
        (
            ["S-10\tx", "H-10\t-1\ty@@ z", "S-9\tx", "H-9\t-2\t", "H-9\t-3\tw", "P-9\t-3 -3"],
            [(9, "", -2 * math.log(2)), (10, "yz", -math.log(2))],
        ),
        (
            ['{"edges":[{"tail":null,"feats":["total",2],"rule":"[X] ||| a ||| b"}],'
             '"node":{"in_edges":[0]}}'],
            [(0, "b", 2)],
        ),
    ],
)  # fmt: skip
def test_legal_oddities(write, inspect, lines, expected):
    assert summary(inspect(write("file", *lines))) == expected


def test_fairseq_scores_become_natural_log_sums(write):
    path = write("g", "H-0\t-1.0\ta", "D-0\t-1.0\tA", "P-0\t-0.5 -1.5")
    (forest,) = read_forests(path, weights=[write("w", "log_probability 1")])
    assert forest.best(5) == [("A", pytest.approx(math.log(0.25)))]


def test_plf_scores_are_logs_unless_told(write, inspect):
    path = write("l", "((('a',0.5,1),('b',0.0,1),),)")
    assert "--plf-scores probability" in mlcl("clir", "inspect", path).stderr
    assert inspect(path)[0]["score"] == 0.5
    (forest,) = read_forests(path, plf_probabilities=True)
    assert forest.best(2) == [("a", pytest.approx(math.log(0.5))), ("b", -100)]


@pytest.mark.parametrize(
    ("lines", "options", "says"),
    [
        (["0 ||| a ||| f=1", "0 ||| b"], [], "file:2: this line has 2 field(s)"),
        (["0 ||| a ||| f=1", "x ||| b ||| f=1"], [], "file:2: the sentence id 'x'"),
        (["1 ||| a ||| f=1", "0 ||| b ||| f=1"], [], "file:2: sentence 0 comes after sentence 1"),
        (["0 ||| a ||| f=nan"], [], "file:1: the feature value 'nan'"),
        (["0 ||| a ||| f=1e300"], [], "file:1: this sentence has a feature value that is not"),
        (["0 ||| a ||| 1 2"], [], "file:1: the value '1' belongs to no feature"),
        (["0 ||| a ||| t= 1 2", "0 ||| b ||| t= 1"], [], "file:2: the feature 't' has 1 value"),
        (["a", "((("], ["--format", "plf"], "file:2: the lattice has the end of the line"),
        (["((('a',0,0),),)"], [], "file:1: the arc 'a' in column 1 jumps 0"),
        (["((('a',0,2),),)"], [], "file:1: the arc 'a' in column 1 jumps 2"),
        (["((('a',0,1),),(),)"], [], "file:1: no path reaches"),
        (["((('a',__import__('os'),1),),)"], [], "file:1: the score or distance '__import__'"),
        (["((('a',-1,1),),)"], ["--plf-scores", "probability"], "file:1: the score -1.0 is no"),
        (["[", ' {"id": 0, "text": "a"},', " 5]"], [], "file:3: this is not a JSON object"),
        (["(" * 100_000], ["--format", "plf"], "file:1: the lattice has '('"),
        ([CDEC.replace('"tail":[0]', '"tail":[1]')], [], "node 1: an edge of node 1 has node 1"),
        ([CDEC.replace('"rule":2', '"rule":3')], [], "file, node 1: an edge, a rule"),
        (['{"edges":' + "[" * 100_000], [], "nested too deeply"),
        ([MOSES, "1 1", "1", "[0] a |||  ||| 0"], [], "file:4: an edge of node 0 has node 0"),
        ([MOSES, "2 2", "1", "a |||  ||| 0"], [], "cut short"),
        ([MOSES, "1 2", "1", "a |||  ||| 0"], [], "file:2: the file does not hold"),
        (
            [
                MOSES,
                "40 40",
                "1",
                "a |||  ||| 0",
                *(f"1\n[{n}] [{n}] |||  ||| 0" for n in range(39)),
            ],
            [],
            "more than 100,000 words",
        ),
    ],
)
def test_malformed_candidates(write, lines, options, says):
    assert says in mlcl_error("clir", "inspect", write("file", *lines), *options)


@pytest.mark.parametrize(
    ("weights", "says"),
    [
        (["[weight]", "tm= 1"], "'tm' has 1 weight(s), but 5 value(s)"),
        (["tm 1"], "'tm' has 1 weight(s), but 5 value(s)"),
        (["[weight-t]", *"123456"], "'tm' has 6 weight(s), but 5 value(s)"),
        (["other 1"], "no weight names a feature"),
        (["a 1", "a 2"], "w:2: 'a' has a weight already"),
        (["a one"], "w:1: the weight 'one'"),
        (["# nothing"], "holds no weights"),
    ],
)
def test_wrong_weights(write, weights, says):
    nbest = write("n", "0 ||| a ||| tm: 1 2 3 4 5 ||| 0")
    assert says in mlcl_error("clir", "inspect", nbest, "--weights", write("w", *weights))


def test_limits_on_forest_size(write, monkeypatch):
    monkeypatch.setattr(packed, "MAX_FOREST_ENTRIES", 50)
    assert "more than 50 entries" in mlcl_error("clir", "inspect", write("n", *["0|||a|||"] * 50))
    monkeypatch.setattr(hypergraphs, "MAX_JSON_CHARACTERS", 100)
    assert "longer than 100 characters" in mlcl_error("clir", "inspect", write("j", CDEC))


def test_weights_go_back_as_they_came(write):
    weights = Weights({"LM0": 0.1, "TM_1": 1 / 3, "TM_2": -2.0, "pl_1,1": 1e-9}, {"TM": 2})
    assert read_weights([write("c", *cdec_lines(weights.values))]).values == weights.values
    lines, _ = moses_lines(weights, None)
    assert "TM= 0.3333333333333333 -2.0" in lines
    assert read_weights([write("m", *lines)]).values == weights.values
    assert cdec_lines(read_weights([write("i", "Inf -inf")]).values) == ["Inf -inf"]

    template = write("t.ini", "[weight-file]", "s", "[weight]", "LM0= 9", "# note", "TM= 9 9")
    with pytest.raises(InputError, match="--sparse-out"):
        moses_lines(weights, template)
    lines, sparse = moses_lines(weights, template, sparse_path=template.with_name("tuned"))
    write("tuned", *sparse)
    assert read_weights([write("new.ini", *lines)]).values == weights.values


@pytest.mark.parametrize(
    ("line", "pairs"),
    [
        ("0 ||| dog red ||| ||| 0 ||| 0-1=0-1 ||| 1-0 0-1", {"hund~dog", "rot~red"}),
        ("0 ||| dog red ||| ||| 0 ||| 1=0 0=1", {"hund~dog", "rot~red"}),
        ("0 ||| dog |1-1| red |0-0| ||| ||| 0", {"hund~dog", "rot~red"}),
        ("0 ||| dog ||| ||| 0 ||| 5-0", {"hund~dog", "rot~dog"}),
        ("dog", {"hund~dog", "rot~dog"}),
        (
            json.dumps({"edges": [{"rule": "[X] ||| roter hund ||| dogs red ||| ||| 1-0 0-1"}],
                        "node": {"in_edges": [0]}}),
            {"hund~dog", "rot~red"},
        ),
    ],
)  # fmt: skip
def test_pairs_come_from_alignments_or_else_cooccurrence(write, line, pairs):
    reading = ReaderContext(keep_total=False, sources=["roter Hund"])
    ((_, forest),) = read_candidates(write("file", line), reading)
    Pairing(Analyser("de"), Analyser("en"), reading.names).add(forest, "roter Hund")
    assert set(reading.names.features) == {f"pair:{pair}" for pair in pairs}


def test_decoders_markup_makes_no_terms():
    words = ["<s>", "&quot;", "&amp;", "@-@", "<unk>", "houses|NN", "&#91;ok&#93;", "</s>"]
    assert [term for word in words for term in target_terms(word, Analyser("en"))] == ["hous", "ok"]
