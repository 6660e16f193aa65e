"""From text to index terms."""

import pytest

from mlcl_plugins.text.analyser import Analyser, split_sentences


@pytest.mark.parametrize(
    ("analyser", "text", "terms"),
    [
        (Analyser("en").with_usual_stopwords(), "The Dogs' running_fast!", "dog run fast"),
        (Analyser("de-AT"), "Ha\u0308user", "haus"),
        (Analyser("zh"), "我 爱\u3000ＮＬＰ", "我 爱 nlp"),
        (Analyser("zh"), "今天天气很好。", "今天天气 很 好"),
        (Analyser("en"), "我爱北京", "我 爱 北京"),
        (Analyser("ja"), "半導体装置の製造方法", "半導体 装置 の 製造 方法"),
        (Analyser("hi"), "किताब", "किताब"),
        (Analyser("zh", pretokenized=True), "我爱 C++ Dogs", "我爱 C++ Dogs"),
    ],
)
def test_analysis(analyser, text, terms):
    assert analyser.terms(text) == terms.split()


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("en", "C, C++ and C#. (.NET) ASP.NET item#3", "c c++ and c# .net asp net item 3"),
        ("en", "End. Next...one a++b", "end next one a b"),
        (
            "en",
            "1,000 1,234,567.5 2'000 1,2,3 1,0000 v3.10.",
            "1000 1234567.5 2000 1 2 3 1 0000 v3.10",
        ),
        ("de", "2.000 2,5 1.234,5 1,2,3 3.10 0.125", "2000 2.5 1234.5 1 2 3 3.10 0.125"),
        ("de", "192.168.100.200 1.000.000.000", "192.168.100.200 1000000000"),
        ("fr", "2\u202f000,5 ou 12 345 en 2020 100", "2000.5 ou 12345 en 2020 100"),
        ("en", "Zorvex™ MANŒUVRE encyclopædia", "zorvex tm manoeuvre encyclopaedia"),
        ("da", "æble", "æble"),
    ],
)
def test_signs_that_belong_to_a_word(language, text, words):
    assert Analyser(language).words(text) == words.split()


def test_a_document_has_second_spellings():
    words = Analyser("en").document_words("Wi-Fi utf\u20118 1-2 .NET C++ Notepad++")
    assert " ".join(words) == "wi wifi fi utf utf8 8 1 2 .net net c++ notepad notepad++"


def test_stop_words_that_name_something_are_indexed_since_version_3():
    text = "IT is not a will"
    assert Analyser("en").with_usual_stopwords().terms(text) == ["it", "not", "will"]
    assert Analyser("en", version=2).with_usual_stopwords().terms(text) == []
    assert Analyser("en", stopwords=["will", "it"]).terms(text) == ["is", "not", "a"]


def test_version_2_keeps_its_words():
    words = Analyser("en", version=2).document_words("C++ .NET 1,000 Wi-Fi Zorvex™ œuf")
    assert " ".join(words) == "c net 1 000 wi fi zorvextm œuf"


def test_sentences():
    text = "Dr. Ott kommt z. B. heute. Gut!\r\n好。是"
    assert split_sentences(text) == ["Dr. Ott kommt z. B. heute.", "Gut!", "好。", "是"]
