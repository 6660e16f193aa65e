"""What Marian and Sockeye write, and subwords."""

import json

import pytest
from commands import mlcl, mlcl_error

from mlcl_plugins.api import read_forests
from mlcl_plugins.clir.candidates.lists import ReaderContext
from mlcl_plugins.clir.candidates.reading import read_candidates
from mlcl_plugins.clir.tuning.pairs import Pairing
from mlcl_plugins.text.analyser import Analyser

WORD_SCORES = "WordScores= -0.20000 -0.70000 -0.10000 |||"
SOCKEYE = {"sentence_id": 1, "translation": "red lamp", "score": 0.2}
BOTH = {"translations": ["red lamp", "rotten lamb"]}


def lists(path, **options):
    return {
        forest.id: [(text, round(score, 5)) for text, score in forest.best(9)]
        for forest in read_forests(path, **options)
    }


@pytest.mark.parametrize(
    "extra",
    [
        "",
        "0-0 1-1 |||",
        WORD_SCORES,
        f"0-0 1-1 2-2 ||| {WORD_SCORES}",
        "0.9,0.1 1e-05,1 |||",
        "|||",
    ],
)
def test_marians_extra_fields_change_no_score(write, extra):
    path = write(
        "n",
        f"0 ||| red lamp ||| {extra} F0= -1.0 F1= -3 ||| -0.5",
        "0 ||| lamb ||| 0-0 ||| WordScores= -2 ||| F0= -2 F1= -1 ||| -2",
    )
    assert lists(path) == {0: [("red lamp", -0.5), ("lamb", -2)]}
    assert lists(path, weights=[write("w", "F1 1")]) == {0: [("lamb", -1), ("red lamp", -3)]}


def test_marians_alignments_make_pairs_without_the_ends_of_the_sentences(write):
    reading = ReaderContext(keep_total=False, sources=["lampe rouge"])
    path = write("n", f"0 ||| red lamp ||| 0-1 1-0 2-2 ||| {WORD_SCORES} F0= -1 ||| -1")
    ((_, forest),) = read_candidates(path, reading)
    Pairing(Analyser(), Analyser(), reading.names).add(forest, "lampe rouge")
    assert set(reading.names.features) == {"F0", "pair:rouge~red", "pair:lampe~lamp"}


@pytest.mark.parametrize(
    "records",
    [
        [SOCKEYE | BOTH | {"scores": [0.2, 3.1]}],
        [SOCKEYE | BOTH | {"scores": [[0.2, 9], [3.1, 0]], "text": "rote Lampe", "id": 7}],
        [SOCKEYE, SOCKEYE | {"translation": "rotten lamb", "score": 3.1}],
    ],
)
def test_sockeyes_scores_are_costs_and_its_sentences_count_from_1(write, records):
    empty = {"sentence_id": 2, "translation": "", "score": float("-inf")}
    path = write("s", *(json.dumps(record, sort_keys=True) for record in [*records, empty]))
    assert lists(path) == {0: [("red lamp", -0.2), ("rotten lamb", -3.1)], 1: [("", 0)]}


def test_sockeyes_score_is_no_word(write):
    path = write("s", "0.200\tred lamp", "-inf\t", "1.250000\tbl@@ ue", "-inf")
    assert lists(path) == {
        0: [("red lamp", -0.2)],
        1: [("", 0)],
        2: [("blue", -1.25)],
        3: [("", 0)],
    }
    assert lists(write("p", "0.200 litres")) == {0: [("0.200 litres", 0)]}


@pytest.mark.parametrize("number", ["0.2", "2.00E-01", "0,200", "7"])
def test_another_column_of_numbers_is_reported(write, number):
    assert "taken for a word" in mlcl("clir", "inspect", write("f", f"{number}\tlamp")).stderr


@pytest.mark.parametrize(
    ("line", "says"),
    [
        (json.dumps(SOCKEYE | {"sentence_id": 0}), "f:1: Sockeye's sentence_id counts from 1"),
        (json.dumps(SOCKEYE | BOTH | {"scores": [1]}), "f:1: this is not as Sockeye writes"),
        (json.dumps(SOCKEYE | {"translation": 3}), "f:1: this is not as Sockeye writes"),
        (json.dumps(SOCKEYE | {"score": None}), "f:1: the score 'None'"),
        ("0.200\tred lamp\nblue lamp", "f:2: this line has no score"),
        ("red lamp ||| 0-0 1-1", "Run Marian with --n-best"),
        ("red lamp ||| 0-0 1-1 ||| WordScores= -1 -1", "Run Marian with --n-best"),
    ],
)
def test_the_cause_is_named(write, line, says):
    assert says in mlcl_error("clir", "inspect", write("f", line))


@pytest.mark.parametrize(("scores", "warns"), [((0.2, 3.1), True), ((0.9, 0.1), False)])
def test_costs_in_json_lines_are_reported(write, scores, warns):
    lines = (json.dumps({"id": 0, "text": f"w{score}", "score": score}) for score in scores)
    assert ("negate them" in mlcl("clir", "inspect", write("f", *lines)).stderr) == warns


@pytest.mark.parametrize("line", ["{}", "0 ||| {} ||| f=1 ||| 0", "H-0\t-1.0\t{}"])
@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        ("▁k <0xC3> <0xA4> se ▁ <0xE4> <0xB8> <0xAD>", "käse 中"),
        ("▁blue ▁door </s>", "blue door"),
        ("<pad> eng_Latn ▁blue <unk> ▁door</s> <pad>", "blue door"),
        ("<s> blue door </s>", "blue door"),
        ("__en__ bl@@ ue en_US <|endoftext|>", "blue en_US"),
        ("der k<0xC3><0xA4>se", "der käse"),
        ("▁a <0xC3>", "a\ufffd"),
        ("kä ￭se und￭ o", "käse undo"),
        ("0xC3 <b> me@@home", "0xC3 <b> me@@home"),
    ],
)
def test_pieces_become_words(write, line, pieces, words):
    assert lists(write("f", line.format(pieces)))[0][0][0] == words
