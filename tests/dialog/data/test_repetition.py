import pytest

from mlcl_plugins.dialog.data.repetition import is_echo, without_punctuation


@pytest.mark.parametrize(
    ("query", "response", "expected"),
    [
        ("do you like tea ?", "do you like tea ?", True),
        ("do you like tea ?", "i like tea", True),  # 1 of 2 bigrams
        ("do you like tea ?", "i like tea too", False),  # 1 of 3
        ("do you like tea ?", "tea like you do", False),
        ("a b", "a b a b", True),  # 2 of 3: a bigram counts each time
        ("tea or coffee ?", "tea", False),
        ("did you say yes .", "yes .", False),
        ("hi !", "hi .", True),
        ("hi , hi", "hi", True),
        ("hi", "hi there", False),
        ("? ?", "? ?", True),
        ("hi", "", False),
        ("", "", False),
    ],
)
def test_echoes(query, response, expected):
    assert is_echo(*(without_punctuation(text.split()) for text in (query, response))) is expected
