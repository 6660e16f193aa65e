import random

import pytest

from mlcl_plugins.clir.serving.snippets import LENGTH, Highlighter
from mlcl_plugins.text.analyser import Analyser


def marked(text, strengths, language="en"):
    snippet, matches = Highlighter(Analyser(language)).snip(text, strengths)
    return snippet, [snippet[begin:end] for begin, end in matches]


@pytest.mark.parametrize(
    ("language", "text", "query", "expected"),
    [
        ("en", "😀 Running dogs; the DOG's run.", "dog run", ["Running", "dogs", "DOG", "run"]),
        ("en", "ﬁne ＸＫ２００ co\u00adop", "fine xk200 coop", ["ﬁne", "ＸＫ２００", "co\u00adop"]),
        ("ja", "京都に古い寺を建てた。", "寺 建てる", ["寺", "建て"]),
        ("th", "ฉันชอบกินข้าว", "ข้าว", ["ข้าว"]),
    ],
)
def test_matches_are_marked_as_they_are_written(language, text, query, expected):
    strengths = dict.fromkeys(Analyser(language).terms(query), 1.0)
    assert marked(text, strengths, language) == (text, expected)


def test_the_passage_with_the_strongest_distinct_terms_is_shown():
    filler = " lorem ipsum" * 40
    text = f"saw saw saw saw{filler} a steel saw of wood{filler} steel"
    snippet, matches = marked(text, {"saw": 1, "steel": 2, "wood": 0.01})
    assert matches == ["steel", "saw"]
    assert snippet.startswith("… ") and snippet.endswith(" …")
    assert set(snippet.split()) <= {*text.split(), "…"}


def test_a_text_cannot_act_on_a_terminal():
    assert marked("\x1b[2Ja\r\n\tsaw\x07 \u202e", {"saw": 1}) == ("[2Ja saw", ["saw"])


def test_any_text_gives_a_short_snippet_with_ordered_matches():
    rng, snipper = random.Random(0), Highlighter(Analyser("ja"))
    pieces = ["saw", " ", "寺", "建てた", "İ", "x" * 300, "。", "😀", "\n", "ｓａｗ", "㍿"]
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=rng.randrange(60)))
        snippet, matches = snipper.snip(text, {"saw": 1, "寺": 1, "建てる": 1})
        places = [0, *(place for match in matches for place in match), len(snippet)]
        assert places == sorted(places) and len(snippet) <= LENGTH + 4
