"""Checkers of right answers, for the fine-tuning benchmark.

The benchmark's figures come from `missed_facts` and `missed_values`, which take no part in
training. The teacher is cruder, like the checker that a user would write in ten minutes.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

Conversation = Sequence[Mapping[str, Any]]

_FAMILY = r"(famil|kid|child)"
_NEGATION = r"(\bnot?\b|n't|\bnon|cannot)"
_UNFRIENDLY = rf"{_NEGATION}[^.,]{{0,32}}{_FAMILY}|{_FAMILY}\w* (are|is)(n't| not)|adult|unfriendly"
_PRICE, _RATING = r"(pric|cost|expens)", r"(rat(ed|ing)|review|star|satisf|regard|recommend|rank)"
_CHEAP = rf"cheap|inexpensive|(less than|under|below) £?20|low\w* {_PRICE}|{_PRICE}[^.,]{{0,16}}low"
_MODERATE = (
    rf"20\W{{1,4}}25|20 (to|and) £?25|(moderate|average|mid|medium|reasonabl)\w* {_PRICE}"
    rf"|{_PRICE}[^.,]{{0,16}}(moderate|average|mid)|mid range"
)
_DEAR = (
    rf"(more than|over|above) £?30|(?<!in)expensive|high\w* {_PRICE}|{_PRICE}[^.,]{{0,16}}high"
    "|high end|pricey"
)


def _rated(words: str, digit: str, number: str) -> str:
    stars = rf"\b({digit}|{number}) (out of|of|star)"
    return rf"{stars}|({words})\w* (\w+ )?{_RATING}|{_RATING}\w*( \w+){{0,4}} ({words})"


_LOW, _AVERAGE = _rated("low|poor|bad", "1", "one"), _rated("average|moderate|mid", "3", "three")
_HIGH = _rated("high|excellent|great|top|well", "5", "five")
# A value that is not here must be stated in its own words.
_WORDINGS = {
    ("eatType", "coffee shop"): "coffee|café|cafe",
    ("area", "city centre"): r"cent(re|er)|downtown",
    ("area", "riverside"): "river",
    ("food", "English"): "english|british|breakfast",
    **{("priceRange", value): _CHEAP for value in ("cheap", "less than £20")},
    **{("priceRange", value): _MODERATE for value in ("moderate", "£20-25")},
    **{("priceRange", value): _DEAR for value in ("high", "more than £30")},
    **{("customer rating", value): _LOW for value in ("low", "1 out of 5")},
    **{("customer rating", value): _AVERAGE for value in ("average", "3 out of 5")},
    **{("customer rating", value): _HIGH for value in ("high", "5 out of 5")},
}


def facts_of(query: str) -> list[tuple[str, str]]:
    """E2E writes them as `name[Aromi], area[riverside]`."""
    return re.findall(r"(\w[\w ]*)\[(.*?)\]", query)


def missed_facts(query: str, answer: str) -> list[tuple[str, str]]:
    """A fact that the answer contradicts counts as missed."""
    text = re.sub(r"(?<!\d)-|-(?![\d£])", " ", answer.lower().replace("\u2019", "'"))
    return [fact for fact in facts_of(query) if not _states(text, *fact)]


def _states(text: str, attribute: str, value: str) -> bool:
    if attribute == "familyFriendly":
        is_unfriendly = bool(re.search(_UNFRIENDLY, text))
        return (
            is_unfriendly if value == "no" else bool(re.search(_FAMILY, text)) and not is_unfriendly
        )
    if wording := _WORDINGS.get((attribute, value)):
        return bool(re.search(wording, re.sub("café (sicilia|brazil)", "", text)))
    return squeezed(value.removeprefix("The ").removesuffix(" Hotel")) in squeezed(text)


def missed_values(values: Sequence[str], answer: str) -> list[str]:
    return [value for value in values if squeezed(value) not in squeezed(answer)]


def squeezed(text: str) -> str:
    """So that "$4,250" is found in "4250 dollars"."""
    return re.sub(r"\W", "", text.lower().replace("é", "e"))


def e2e_teacher(conversations: Sequence[Conversation]) -> list[float]:
    """The share of the values that each answer has word for word. It knows no synonyms."""

    def has(answer: str, attribute: str, value: str) -> bool:
        if attribute != "familyFriendly":
            return squeezed(value) in squeezed(answer)
        is_negated = bool(re.search(r"\b(not|non?)\b|n't", answer.lower()))
        return "friendly" in answer.lower() and is_negated == (value == "no")

    scores = []
    for *_, query, answer in conversations:
        facts = facts_of(query["content"])
        scores.append(sum(has(answer["content"], *fact) for fact in facts) / len(facts))
    return scores
