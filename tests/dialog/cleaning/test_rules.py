"""The samples are model-written."""

import random
from itertools import pairwise

import pytest

from mlcl_plugins.dialog.cleaning.duplicates import Duplicates
from mlcl_plugins.dialog.cleaning.rules import faults
from mlcl_plugins.dialog.data.turns import ChatPair, Turn, alternating

LONG = " ".join(f"word{number}" for number in range(200))


def pair(*turns):
    return ChatPair(alternating(turns[:-1]), turns[-1])


@pytest.mark.parametrize(
    ("turns", "reason"),
    [
        (["Any tea?", " ... "], "empty"),
        (["Any tea?", ":)"], "none"),
        (["Where is the nearest bank?", "where is the nearest bank"], "echo"),
        (["Where is the nearest bank?", "You said: the nearest bank."], "echo"),
        (["Do you like green tea?", "Do I like green tea?"], "echo"),
        (["你喜欢喝茶吗", "你喜欢喝茶吗？"], "echo"),
        (["What is the capital of France?", "The capital of France is Paris."], "none"),
        (["Black tea or green tea?", "Green tea."], "none"),
        (["Good morning!", "Good morning!"], "none"),
        (["Any tea?", "I like I like I like tea"], "loop"),
        (["Any tea?", "We have some tea left. We have some tea left."], "loop"),
        (["Any tea?", "我喜欢我喜欢我喜欢"], "loop"),
        (["Any tea?", "Y" + "e" * 40], "loop"),
        (["Any tea?", LONG + " and so on" * 4], "loop"),
        (["Any tea?", LONG + " and so on" * 20 + " and"], "loop"),
        (["Any tea?", LONG + " 0" * 12], "none"),
        (["Any tea?", "We have green tea.", "And milk?", "We have green tea!"], "loop"),
        (["Any tea?", "Yes.", "And milk?", "Yes."], "none"),
        (["Any tea?", "Ha ha ha, no. I like milk and I like juice."], "none"),
        (["Any tea?", LONG], "none"),
        (["Any tea?", "Sorry, I don’t know."], "universal"),
        (["Any tea?", "I don't know if the kettle works."], "none"),
        (["Tea is a leaf.", "I didn't know that!"], "none"),
    ],
)
def test_faults(turns, reason):
    assert [found.label for found in faults([pair(*turns)])] == [reason]


def test_an_answer_may_repeat_a_tool_and_not_one_from_long_ago():
    told = ChatPair((Turn("tool", "It is 20 degrees"),), "It is 20 degrees")
    found = faults([told, pair("Thanks", "Welcome"), pair("And now?", told.response)])
    assert [reason.label for reason in found] == ["none", "none", "loop"]


def test_duplicates_agree_with_comparing_every_two(tmp_path):
    chance = random.Random(0)
    originals = [[f"w{chance.randrange(5000)}" for _ in range(60)] for _ in range(100)]
    copies = [[w if chance.random() > n / 400 else "x" for w in o] for n, o in enumerate(originals)]

    def shingles(words):
        sides = enumerate((words[:30], words[30:]))
        return {(side, piece) for side, text in sides for piece in (*text, *pairwise(text))}

    duplicates, remembered, near = Duplicates(tmp_path / "index"), [], 0
    for words in originals + copies:
        own = shingles(words)
        likeness = max((len(own & other) / len(own | other) for other in remembered), default=0)
        is_known = duplicates.is_known([pair(" ".join(words[:30]), " ".join(words[30:]))])
        assert is_known == (likeness >= 0.8) or (0.8 <= likeness < 0.83 and not is_known)
        remembered += [] if is_known else [own]
        near += is_known and likeness < 1
    assert near > 10


def test_a_shared_prompt_or_system_turn_makes_no_duplicate(tmp_path):
    duplicates = Duplicates(tmp_path / "index")
    pairs = [pair(LONG, "Yes"), pair(LONG, "No")]
    pairs += [ChatPair((Turn("system", LONG), Turn("user", q)), "Yes") for q in ("Tea?", "Jam?")]
    assert not any(duplicates.is_known([each]) for each in pairs)
    assert duplicates.is_known([pair(LONG.upper(), "no!")])
