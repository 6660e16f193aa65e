import pytest

from mlcl_plugins.dialog.data.turns import ChatPair, Turn, alternating
from mlcl_plugins.dialog.weighting.copying import copied_share_of_log, copying_is_usual


def pair(*texts):
    return ChatPair(alternating(texts[:-1]), texts[-1])


def test_the_share_is_that_of_three_word_phrases():
    fixed = pair("Fix: The parcel were sent on Monday.", "The parcel was SENT on Monday.")  # 1 of 4
    chat = pair("Do you like tea?", "I like tea a lot")  # 0 of 3
    echo = pair("How are you today?", "How are you today?")
    assert copied_share_of_log([fixed, chat, echo]) == pytest.approx(1 / 7)
    assert copying_is_usual([fixed, chat]) and not copying_is_usual([chat, echo, pair("a", "b")])


def test_the_system_turn_and_the_latest_turns_count():
    answer, filler = "open until six", ["a", "b", "c"]
    assert copied_share_of_log([pair("we are open until six", *filler, answer)]) == 1
    assert copied_share_of_log([pair("we are open until six", *filler, "d", answer)]) == 0
    context = (Turn("system", "We are open until six."), *alternating([*filler, "d", "e"]))
    assert copied_share_of_log([ChatPair(context, answer)]) == 1


@pytest.mark.parametrize("opening", ["", "好", "请你改正"])
def test_chinese_needs_no_blanks(opening):
    assert copying_is_usual(
        [pair(f"{opening}包裹已经在星期一被寄出去了吧", "包裹已经在星期一寄出。")]
    )
    assert not copying_is_usual([pair(f"{opening}你喜欢这部电影吗", "我觉得它的音乐非常好听。")])


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("Positive or negative? The soup was cold.", "negative"),
        ("I need 9 tubes.", '{"item": "tube", "count": 9}'),
        ("Fix 猫: The parcel were sent on Monday.", "The parcel was sent on Monday."),
    ],
)
def test_a_label_or_a_number_is_a_copy_too(query, answer):
    assert copying_is_usual([pair(query, answer)])
