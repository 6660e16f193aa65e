import pytest

from mlcl_plugins.text.spellings import (
    consonants,
    name_key,
    plain_katakana,
    romanisations,
    rough_sound,
)


@pytest.mark.parametrize(
    "spellings",
    [
        "ヴァイオリン バイオリン",
        "インターフェイス インタフェース インターフェース",
        "ウィンドウ ウインドー",
        "ダイヤモンド ダイアモンド",
        "プラスティック プラスチック",
    ],
)
def test_variants_meet(spellings):
    assert len(set(map(plain_katakana, spellings.split()))) == 1


def test_short_words_stay_apart():
    assert plain_katakana("ビル") != plain_katakana("ビール")


@pytest.mark.parametrize(
    ("word", "language", "written"),
    [
        ("東福寺", "ja", "Tōfukuji"),
        ("新橋", "ja", "Shimbashi"),
        ("きょうと", "ja", "Kyoto"),
        ("マッチャ", "ja", "matcha"),
        ("北京", "zh", "Beijing"),
        ("байкал", "ru", "Baykal"),
        ("zürich", "de", "Zurich"),
    ],
)
def test_a_name_is_romanised(word, language, written):
    assert romanisations(word, language)[0] == name_key(written)


def test_a_loan_keeps_its_consonants():
    for loan, word in {
        "コンプレッサー": "compressor",
        "バルブ": "valve",
        "フィルタ": "filter",
    }.items():
        (name,) = romanisations(loan, "ja")
        assert consonants(rough_sound(name)) == consonants(rough_sound(word))
