import pytest
from pytest import approx

from mlcl_plugins.dialog.calibrator.pretrained.ceiling import ceiling, repeated_share
from mlcl_plugins.dialog.data.exchanges import Exchange

EARLIER = ("Hello.", "I went to the zoo today.")


@pytest.mark.parametrize(
    ("query", "response", "share"),
    [
        ("Do you like dogs?", "do you like DOGS", 1),
        ("Do you like dogs?", "Dogs, like, you do?", 1),  # no bigram, and every word
        ("Do you like dogs?", "Yes, I like dogs.", 1 / 3),
        ("Do you like dogs?", "I have two poodles.", 0),
        ("Tea or coffee?", "Tea.", 0),
        ("Tea?", "Tea.", 1),
        ("Was it fun?", "I went to the zoo today!", 1),
        ("Was it fun?", "Hello", 0),
        ("Was it fun?", "so good so good so good", 3 / 5 * 1.25),
        ("你喜欢狗吗？", "你喜欢狗吗", 1),
        ("你喜欢狗吗？", "我养了两只猫。", 0),
        ("👍", "👍", 1),
    ],
)
def test_the_repeated_share(query, response, share):
    assert repeated_share(Exchange(query, response, EARLIER)) == approx(share)


def test_only_what_is_new_keeps_its_score():
    responses = ["I have two poodles.", "I like dogs.", "Do you like dogs?", " "]
    ceilings = [ceiling(Exchange("Do you like dogs?", response)) for response in responses]
    assert ceilings == approx([1, 0.4, 0.36, 0.03])
