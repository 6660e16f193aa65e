import difflib

import numpy as np
import pytest

from mlcl_plugins.dialog.weighting.spans import carried, ends_in_response, word_ends
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.tokenizer import Tokenizer


def pieces(text, words):
    ends = word_ends(text, words).tolist()
    return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


@pytest.mark.parametrize(
    "text, words, expected",
    [
        ("I don't  KNOW.\n", "i don 't know .", ["I", " don", "'t", "  KNOW", ".\n"]),
        ("Unlikely so", "un@@ like@@ ly so", ["Un", "like", "ly", " so"]),
        ("Straße ﬁne", "straße fine", ["Straße", " ﬁne"]),
        ("Cafe\u0301 ok", "café ok", ["Cafe\u0301", " ok"]),
        ("It’s a\u00adb c", "it 's ab c", ["It", "’s", " a\u00adb", " c"]),
        ("我喜欢茶。", "我 喜欢 茶 。", ["我", "喜欢", "茶", "。"]),
        ("", "", []),
    ],
)
def test_words_are_found_in_the_text_as_written(text, words, expected):
    assert pieces(text, words.split()) == expected


def test_each_piece_holds_its_word_whatever_the_tokeniser_did():
    tokenizer, random = Tokenizer("en", lowercase=True), np.random.default_rng(0)
    parts = ["Tea", "İs", "’", "...", " ", "\n", "&", "<b>", "\u200b", "😀", "3.5", "ß", "-", '"']
    for _ in range(200):
        text = "Oh " + "".join(random.choice(parts, 8)) + " zebra."
        words = tokenizer.words(text)
        found = pieces(text, words)
        assert "".join(found) == text
        assert (found[0], found[words.index("zebra")].split()[-1]) == ("Oh", "zebra")


def test_typographic_characters_need_no_slow_alignment(monkeypatch):
    monkeypatch.delattr(difflib, "SequenceMatcher")
    text = "It’s a\u00adb\u200bc"
    words = Tokenizer("en", lowercase=True).words(text)
    assert pieces(text, words) == ["It", "’s", " a\u00adb", "\u200bc"]


def test_a_token_gets_the_mean_over_its_characters():
    # "ab" weighs 1 and " cde" 4. The last span is that of a trimmed blank.
    spans = np.array([[0, 1], [1, 4], [4, 6], [2, 2]])
    assert carried(np.array([1.0, 4.0]), np.array([2, 6]), spans).tolist() == [1, 3, 4, 4]


def test_text_that_is_not_what_was_binarised_is_refused():
    with pytest.raises(InputError, match="has 2 words, and 3 were binarised"):
        ends_in_response("a b", Tokenizer(), 3)
