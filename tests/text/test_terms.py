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


def test_sentences():
    text = "Dr. Ott kommt z. B. heute. Gut!\r\n好。是"
    assert split_sentences(text) == ["Dr. Ott kommt z. B. heute.", "Gut!", "好。", "是"]
