import pytest

from mlcl_plugins.text.tokenizer import Tokenizer


@pytest.mark.parametrize("codes", [None, "#version: 0.2\nf i\n"])
def test_text_survives_tokenising(codes):
    tokenizer = Tokenizer("en", bpe_codes=codes)
    assert tokenizer.decode(tokenizer.encode("it's [ok] & fine")) == "it's [ok] & fine"


def test_a_full_stop_is_a_token_in_lower_case_text_too():
    assert (
        Tokenizer("en", lowercase=True).encode("It came out. I saw it") == "it came out . i saw it"
    )


@pytest.mark.parametrize("blank", [" ", "\u3000", "\xa0"])
def test_blanks_of_any_kind_separate_and_are_not_tokens(blank):
    assert Tokenizer("en").words(f"so{blank}it{blank}is") == ["so", "it", "is"]
    assert Tokenizer("zh").words(blank.join(["我", "爱", "NLP"])) == ["我", "爱", "NLP"]
    assert Tokenizer("zh").decode("我 爱 deep NLP 。") == "我爱deep NLP。"
