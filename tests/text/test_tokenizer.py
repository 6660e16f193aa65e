import random

import pytest
from commands import mlcl

from mlcl_plugins.api import evaluate_responses
from mlcl_plugins.text.languages import guess_language
from mlcl_plugins.text.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("lang", "text", "tokens", "written"),
    [
        ("ko", "도서관에 가요.", "도서관에 가요 .", None),
        ("en", "i love 김치 찌개!", "i love 김치 찌개 !", None),
        ("ja", "とても天気がいいですね。", "とても 天気 が いい です ね 。", None),
        ("jpn", "寺を建てたnew york", "寺 を 建て た new york", None),
        ("zh", "我們在圖書館學習。", "我們 在 圖書館 學習 。", None),
        ("th", "แมวนอนบนโต๊ะ", "แมว นอน บน โต๊ะ", None),
        ("en", "say แมวนอน now", "say แมว นอน now", None),
        ("tr", "KAPI AÇIK MI", "kapı açık mı", "kapı açık mı"),
        ("tr-TR", "İyi", "iyi", "iyi"),
        ("en", "İzmir IS", "izmir is", "izmir is"),
        ("fa", "می\u200cروم", "می\u200cروم", None),
        ("fa", "\u200fمن\u200c ۱۲", "من ۱۲", "من ۱۲"),
        ("si", "ශ්\u200dරී ලංකා", "ශ්\u200dරී ලංකා", None),
        ("hi", "मैं ज़रूर", "मैं ज़रूर", None),
        ("yo", "ẹ\u0301kọ\u0300", "ẹ\u0301kọ\u0300", None),
        ("fr", "cafe\u0301", "café", "café"),
        ("en", "um\xadbrel\u200dla", "umbrella", "umbrella"),
        (
            "en",
            "hi 👍🏽👩\u200d💻❤\ufe0f",
            "hi 👍🏽 👩\u200d💻 ❤\ufe0f",
            "hi 👍🏽 👩\u200d💻 ❤\ufe0f",
        ),
    ],
)
def test_text_to_tokens_and_back(lang, text, tokens, written):
    tokenizer = Tokenizer(lang, lowercase=True)
    assert tokenizer.encode(text) == tokens
    assert tokenizer.decode(tokens) == (written or text)


@pytest.mark.parametrize("lang", ["en", "zh", "ja", "ko", "th"])
def test_no_visible_character_is_lost_or_changed(lang):
    letters, rng = "ab1 .,'-!我們圖乾𠮷々のカーｶ가แมว้ำمی👍é\\%\"", random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices(letters, k=12))
        assert sorted("".join(Tokenizer(lang).words(text))) == sorted(text.replace(" ", ""))


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("도서관에 가요", "ko"),
        ("今日は天気予報", "ja"),
        ("今天我们一起去奈雪の茶好不好", "zh"),
        ("แมวนอน ok", "th"),
        ("the sign said 茶 and nothing more", "en"),
        ("Warum ist der Himmel blau?\x01\n", "de"),
        ("Почему небо голубое, а трава зелёная?", "ru"),
        ("", "en"),
    ],
)
def test_the_text_gives_the_language(text, language):
    assert guess_language([text]) == language


def prepare(folder, response, *options):
    rows = "".join(f"{number}\t{response}\n" for number in range(30))
    (folder / "pairs").write_text(f"query\tresponse\n{rows}", encoding="utf-8")
    done = mlcl("dialog", "prepare", folder / "pairs", "--out", folder / "data", *options)
    return done.output, (folder / "data/train.response").read_text("utf-8").splitlines()[0]


def test_prepare_finds_the_language_or_doubts_the_one_given(tmp_path):
    printed, tokens = prepare(tmp_path, "도서관에 가요")
    assert ("language ko" in printed, tokens) == (True, "도서관에 가요")
    printed, tokens = prepare(tmp_path, "とても天気がいい")
    assert ("language ja" in printed, tokens) == (True, "とても 天気 が いい")
    assert "looks Japanese" in prepare(tmp_path, "とても天気がいい", "--lang", "zh")[0]


def test_words_with_marks_can_be_keywords(tmp_path):
    prepare(tmp_path, "किताब पढ़ो", "--lang", "hi")
    assert "किताब" in (tmp_path / "data/train.keywords").read_text("utf-8")


@pytest.mark.parametrize(
    ("response", "reference", "lang", "bleu1", "length"),
    [
        ("แมวนอนบนโต๊ะ", "แมวนอนบนเตียง", None, 75, 4),
        ("とても天気がいい", "とても天気が悪い", None, 75, 4),
        ("KAPI AÇIK", "kapı açık", "tr", 100, 2),
        ("an um\xadbrella", "an umbrella", None, 100, 2),
        ("在圖書館", "在圖書室", None, 75, 2),
    ],
)
def test_metrics_count_words(response, reference, lang, bleu1, length):
    found = evaluate_responses([response], [reference], lang=lang)
    assert (found["bleu1"], found["length"]) == pytest.approx((bleu1, length))
