"""Telling formats apart, and matching candidates to their sentences."""

import json

import pytest
from commands import mlcl

from mlcl_plugins.api import InputError
from mlcl_plugins.clir.candidates.lists import ReaderContext
from mlcl_plugins.clir.candidates.reading import read_all_candidates


def translations(path, query_ids):
    reading = ReaderContext(query_ids=query_ids)
    forests = list(read_all_candidates(path, reading, None, ids_path="ids"))
    return [reading.names.text(forest.symbols) for forest in forests]


@pytest.mark.parametrize(
    ("ids", "query_ids", "expected"),
    [
        ([0, 1, 2], "201", "abc"),
        (["0", "1", "2"], "201", "cab"),
        ([1, 2, 3], "312", "cab"),  # there is no sentence 3
        (["0", "1", "2"], "xyy", "abc"),
    ],
)
def test_json_numbers_count_sentences_and_strings_name_queries(write, ids, query_ids, expected):
    lines = (json.dumps({"id": key, "text": text}) for key, text in zip(ids, "abc", strict=True))
    assert translations(write("c", *lines), list(query_ids)) == list(expected)


def test_a_query_of_two_sentences_cannot_be_named(write):
    path = write("c", *(json.dumps({"id": key, "text": "a"}) for key in "123"))
    with pytest.raises(InputError, match="c:3: query '3' has 2 sentences"):
        translations(path, list("1233"))


def test_text_that_starts_like_fairseqs_output_is_text(write):
    lines = ["S-400 missile", "H-1 visa rules", "D-1 2 days"]
    assert translations(write("c", *lines), list("abc")) == lines
    assert "The format is plain" in mlcl("clir", "inspect", write("c", *lines)).stderr


def test_subwords_in_a_lattice_are_reported(write, capsys):
    translations(write("c", "((('dog@@',0,1),),(('ma',0,1),),)"), ["q"])
    assert "has subwords" in capsys.readouterr().err


def test_weights_that_match_in_part_or_not_at_all_are_reported(write, shop):
    nbest = write("n", "0 ||| dog ||| LM0= -1 TM0= -2 ||| -3")
    said = mlcl("clir", "inspect", nbest, "--weights", write("w", "LM0 1", "tm0 1")).stderr
    assert "such as 'TM0'" in said and "such as 'tm0'" in said
    assert "warning" not in mlcl("clir", "inspect", nbest, "--weights", write("w", "LM0 1")).stderr
    assert "no score" in mlcl("clir", "inspect", shop.candidates / "dev.candidates").stderr
